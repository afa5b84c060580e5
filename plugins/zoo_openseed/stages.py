"""The network in five stages. They trace once for any image size and any number of labels and prompts."""

from torch import Tensor

from zoo.nn import example_features, example_pixels, example_tree, unit_length
from zoo.nn.swin import SWIN_TINY
from zoo.plugin import Checkpoint, Stage
from zoo_openseed import weights
from zoo_openseed.encoder import STRIDES, WIDTH
from zoo_openseed.text import TEXT_WIDTH, VOCABULARY

# Image height and width, and a count for all else. Every map's size differs, and selection needs 300 cells.
_EXAMPLES = ((96, 224, 2), (192, 128, 3))


def build(checkpoint: Checkpoint) -> dict[str, Stage]:
    examples = [_examples(*sizes) for sizes in _EXAMPLES]
    return {
        name: Stage(module, [inputs[name] for inputs in examples], float32=name in ("text", "masks"))
        for name, module in weights.load(checkpoint).named_children()
    }


def _examples(height: int, width: int, count: int) -> dict[str, list[Tensor]]:
    levels = [example_features(1, -(-height // step), -(-width // step), WIDTH) for step in STRIDES]
    labels = unit_length(example_features(2 * count + 1, TEXT_WIDTH))
    return {
        "image": [example_pixels(height - count, width - count)],
        "text": example_tree(count, VOCABULARY),
        "match": [labels[count:], labels[:count], example_features(count, 4).sigmoid(), *levels],
        "mask_features": [example_features(1, height // 4, width // 4, SWIN_TINY.width), levels[0]],
        "masks": [example_features(count, WIDTH), example_features(1, WIDTH, height // 4, width // 4)],
    }
