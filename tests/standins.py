"""Checkpoints with seeded random weights, saved as their Hub repos are.

`small` ones keep the architecture and shrink its widths; the others have the published sizes.
"""

import json
from pathlib import Path

import torch
import transformers as tf

import vocabularies

CATALOGUE_NAMES = {
    "omdet": "omdet-turbo-tiny",
    "owlv2": "owlv2-b16",
    "grounding-dino": "grounding-dino-tiny",
    "mm-grounding-dino": "mm-grounding-dino-tiny",
}
_SMALL_TOWER = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}


def write(kind, folder, *, small=True, seed=0, offline=False):
    """Save a stand-in, and give transformers' network and processor as they were before saving."""
    torch.manual_seed(seed)
    build = {"omdet": _omdet, "owlv2": _owlv2, "owlvit": _owlvit}.get(kind, _grounding_dino)
    network, processor = build(kind, small, offline)
    _enliven(network)
    network.save_pretrained(folder)
    processor.tokenizer.save_pretrained(folder)
    processor.image_processor.save_pretrained(folder)
    _as_published(kind, Path(folder), processor)
    return network.eval(), processor


def _enliven(network):
    """Transformers starts box heads, offsets and biases at zero, which would hide mistakes in using them."""
    with torch.no_grad():
        for name, tensor in network.named_parameters():
            if tensor.ndim > 1 and "embedding" not in name:
                gain = 0.3 if "bbox" in name or "logit_s" in name else 1
                tensor.normal_(std=gain * tensor[0].numel() ** -0.5)
            elif name.endswith(("vision_param", "text_param")):
                tensor.uniform_(0.1, 0.3)
            elif tensor.ndim > 1:
                tensor.normal_(std=0.5)
            elif name.endswith("weight"):
                tensor.uniform_(0.8, 1.2)
            else:
                tensor.normal_(std=0.05)
        for name, tensor in network.named_buffers():
            if name.endswith("running_var"):
                tensor.uniform_(0.8, 1.2)
            elif name.endswith("running_mean"):
                tensor.normal_(std=0.05)
        if hasattr(network, "bbox_embed"):  # Keeps token logits where the sigmoid still tells them apart.
            network.model.decoder.layer_norm.weight *= 0.1
            network.model.enc_output.bias.zero_()  # Or the masked border cells win every proposal.
            # A query's content follows its proposal's rank. Equal neighbours let rounding swap near ties.
            queries = network.model.query_position_embeddings.weight
            queries.copy_(queries[torch.arange(len(queries)) // (len(queries) // 4)])


def _omdet(kind, small, offline):
    side = 320 if small else 640
    shrunk = {
        "text_config": {"model_type": "clip_text_model", **_SMALL_TOWER},
        **dict.fromkeys(("text_projection_in_dim", "text_projection_out_dim", "class_embed_dim"), 32),
        **dict.fromkeys(
            ("encoder_dim_feedforward", "decoder_dim_feedforward", "task_encoder_hidden_dim"), 64
        ),
        **dict.fromkeys(("encoder_hidden_dim", "decoder_hidden_dim"), 64),
        "vision_features_channels": [64] * 3,
        "decoder_num_layers": 2,
        "num_queries": 100,
    }
    config = tf.OmDetTurboConfig(image_size=side, **(shrunk if small else {}))
    images = tf.DetrImageProcessorPil(
        size={"height": side, "width": side},
        do_rescale=False,
        image_mean=[123.675, 116.28, 103.53],
        image_std=[58.395, 57.12, 57.375],
        do_pad=False,
    )
    processor = tf.OmDetTurboProcessor(images, vocabularies.clip(offline, model_max_length=77))
    return tf.OmDetTurboForObjectDetection(config), processor


def _owlv2(kind, small, offline):
    side, tower = (192, _SMALL_TOWER) if small else (960, {})
    config = tf.Owlv2Config(
        text_config=dict(tower),
        vision_config={"image_size": side, "patch_size": 16, **tower},
        projection_dim=32 if small else 512,
    )
    images = tf.Owlv2ImageProcessorPil(size={"height": side, "width": side})
    processor = tf.Owlv2Processor(images, vocabularies.clip(offline, pad_token="!", model_max_length=16))
    return tf.Owlv2ForObjectDetection(config), processor


def _owlvit(kind, small, offline):
    tower = _SMALL_TOWER if small else {}
    config = tf.OwlViTConfig(
        text_config=dict(tower), vision_config=dict(tower), projection_dim=32 if small else 512
    )
    tokenizer = vocabularies.clip(offline, pad_token="!", model_max_length=16)
    return tf.OwlViTForObjectDetection(config), tf.OwlViTProcessor(tf.OwlViTImageProcessorPil(), tokenizer)


def _grounding_dino(kind, small, offline):
    swin = {"model_type": "swin", "out_indices": [2, 3, 4]}
    settings = {"backbone_config": swin}
    if small:
        settings = {
            "backbone_config": {**swin, "embed_dim": 16, "depths": [2, 2, 2, 2], "num_heads": [1, 2, 2, 4]},
            "text_config": {"model_type": "bert", **_SMALL_TOWER},
            **dict.fromkeys(("d_model", "encoder_ffn_dim", "decoder_ffn_dim"), 64),
            **dict.fromkeys(("encoder_layers", "decoder_layers"), 2),
            "num_queries": 100,
        }
    if kind == "grounding-dino":
        network = tf.GroundingDinoForObjectDetection(tf.GroundingDinoConfig(**settings))
    else:
        network = tf.MMGroundingDinoForObjectDetection(tf.MMGroundingDinoConfig(**settings))
    size = (
        {"shortest_edge": 240, "longest_edge": 400} if small else {"shortest_edge": 800, "longest_edge": 1333}
    )
    tokenizer = vocabularies.bert(offline)
    return network, tf.GroundingDinoProcessor(tf.GroundingDinoImageProcessorPil(size=size), tokenizer)


def _as_published(kind, folder, processor):
    """The repos date from transformers 4, which named the processor's class and gave timm by name."""
    _edit(folder / "preprocessor_config.json", {"processor_class": type(processor).__name__})
    if kind == "omdet":
        side = processor.image_processor.size["height"]
        backbone = {
            "backbone": "swin_tiny_patch4_window7_224",
            "backbone_config": None,
            "backbone_kwargs": {"always_partition": True, "img_size": side, "out_indices": [1, 2, 3]},
            "use_pretrained_backbone": False,
            "use_timm_backbone": True,
        }
        _edit(folder / "config.json", backbone)


def _edit(path, changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))
