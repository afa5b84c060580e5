"""From a checkpoint under the authors' names to stages, which trace once for any image size and text."""

import re

import torch
from torch import Tensor, nn

from zoo.nn import example_features, example_pixels, example_tokens, load_strictly, read_tensors
from zoo.nn.resnet import fold_norms
from zoo.plugin import Ability, Checkpoint, Stage
from zoo_mdetr.network import HEADS, VOCABULARY, WIDTH, ImageEncoder, Matcher, TextEncoder
from zoo_mdetr.segmentation import MaskHead

_UNUSED = r"position_ids$|pooler\.|contrastive_align_projection_"
_RENAMES = (
    (r"^detr\.", ""),
    (r"^backbone\.0\.body\.", "image.backbone."),
    (r"^input_proj\.", "image.input_proj."),
    (r"^transformer\.(text_encoder|resizer)\.", "text."),
    (r"^transformer\.decoder\.layers\.", "match.decoder."),
    (r"^transformer\.(decoder\.)?", "match."),
    (r"\.cross_attn_image\.", ".cross_attn."),
    (r"^(query_embed|class_embed|bbox_embed)\.(layers\.)?", r"match.\1."),
    (r"^qa_embed\.", "match.answers.slots."),
    (r"^answer_", "match.answers.heads."),
    (r"^mask_head\.lay1\.", "image.mask_features.lay1."),
    (r"^mask_head\.adapter(\d)", lambda found: f"image.mask_features.adapters.{int(found[1]) - 1}"),
    (r"^mask_head\.lay(\d)", lambda found: f"masks.convs.{int(found[1]) - 2}"),
    (r"^mask_head\.gn(\d)", lambda found: f"masks.norms.{int(found[1]) - 1}"),
    (r"^(mask_head|bbox_attention)\.", "masks."),
)
# Image height and width, tokens, and queries to make masks of. Every map's size differs between the two.
_EXAMPLES = ((129, 230, 6, 2), (224, 165, 9, 3))


def build(checkpoint: Checkpoint) -> dict[str, Stage]:
    entry = checkpoint.entry
    masks = Ability.MASKS in entry.abilities
    with torch.device("meta"):
        image = ImageEncoder(entry.options.get("backbone", "resnet101"), masks=masks)
        match = Matcher(masks=masks, questions=Ability.QUESTIONS in entry.abilities)
        network = nn.ModuleDict({"image": image, "text": TextEncoder(), "match": match})
        if masks:
            network["masks"] = MaskHead(WIDTH, HEADS)
    load_strictly(network, _renamed(read_tensors(checkpoint)), checkpoint, unused=_UNUSED)
    fold_norms(image.backbone)
    # Pixels arrive with their channels last, which is also the layout that convolutions are fastest in.
    image.to(memory_format=torch.channels_last)
    examples = [_examples(image, *sizes) for sizes in _EXAMPLES]
    return {
        name: Stage(module, [inputs[name] for inputs in examples], float32=name == "text")
        for name, module in network.items()
    }


def _renamed(published: dict[str, Tensor]) -> dict[str, Tensor]:
    tensors = {}
    for name, tensor in published.items():
        for pattern, replacement in _RENAMES:
            name = re.sub(pattern, replacement, name)
        tensors[name] = tensor
    # The mask head's first convolution is split between the image's channels and the attention's.
    shared = "image.mask_features.lay1.weight"
    if (whole := tensors.get(shared)) is not None and whole.ndim == 4:
        tensors[shared], tensors["masks.lay1.weight"] = whole[:, :WIDTH].clone(), whole[:, WIDTH:].clone()
    return tensors


def _examples(
    image: ImageEncoder, height: int, width: int, tokens: int, rows: int
) -> dict[str, list[Tensor]]:
    def example_map(channels: int, stride: int) -> Tensor:
        return example_features(1, channels, -(-height // stride), -(-width // stride))

    cells = example_map(WIDTH, 32)
    examples = {
        "image": [example_pixels(height, width)],
        "text": [example_tokens(1, tokens, VOCABULARY)],
        "match": [cells, example_features(1, tokens, WIDTH)],
    }
    if image.mask_features is not None:
        maps = map(example_map, image.mask_features.widths, (32, 16, 8, 4))
        memory = example_features(cells[0, 0].numel() + tokens, WIDTH)
        examples["masks"] = [example_features(rows, WIDTH), memory, *maps]
    return examples
