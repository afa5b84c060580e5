"""The tokenizer and image settings of a checkpoint in transformers' format, without importing it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image
from tokenizers import Tokenizer

from zoo import cache
from zoo.checkpoint import Checkpoint
from zoo.errors import PluginError
from zoo.family import TOKENIZER_FILES
from zoo.text import parse_tokenizer


@dataclass(frozen=True)
class Processing:
    size: dict[str, int]
    """`height` and `width`, or `shortest_edge` and `longest_edge`."""
    resample: int
    mean: list[float]
    """On the scale 0 to 255, as is `std`."""
    std: list[float]
    tokenizer_json: str | None

    @classmethod
    def of(cls, checkpoint: Checkpoint) -> "Processing":
        """Transformers reads the files once, in whichever layout they were saved, and the result is kept."""
        return cls(**cache.remembered(checkpoint.cache_folder / "processing.json", lambda: _read(checkpoint)))

    @property
    def resolution(self) -> int:
        return self.size.get("shortest_edge") or max(self.size["width"], self.size["height"])

    def tokenizer(self) -> Tokenizer:
        if self.tokenizer_json is None:
            raise PluginError("A family that uses a tokenizer must declare needs=PROCESSOR_AND_TOKENIZER.")
        return parse_tokenizer(self.tokenizer_json)

    def resize(self, image: Image.Image) -> np.ndarray:
        """(height, width, 3) bytes."""
        return np.asarray(image.resize(self._target(*image.size), Image.Resampling(self.resample)))

    def _target(self, width: int, height: int) -> tuple[int, int]:
        if "width" in self.size:
            return self.size["width"], self.size["height"]
        short, long = sorted((width, height))
        side: float = self.size["shortest_edge"]
        if (cap := self.size.get("longest_edge")) and long / short * side > cap:
            side = cap * short / long
        if round(side) == short:
            return width, height
        short, long = max(round(side), 1), int(side * long / short)
        return (short, long) if width < height else (long, short)


def _read(checkpoint: Checkpoint) -> dict[str, Any]:
    from zoo.nn.pretrained import load_image_processor, load_tokenizer

    images = load_image_processor(checkpoint)
    reads_text = TOKENIZER_FILES in checkpoint.entry.family.needs
    scale = 1 / images.rescale_factor if images.do_rescale else 1
    mean, std = (images.image_mean, images.image_std) if images.do_normalize else (0, 1)
    return {
        "size": {key: value for key, value in dict(images.size).items() if value},
        "resample": int(images.resample),
        "mean": (np.broadcast_to(mean, 3) * scale).tolist(),
        "std": (np.broadcast_to(std, 3) * scale).tolist(),
        "tokenizer_json": load_tokenizer(checkpoint).backend_tokenizer.to_str() if reads_text else None,
    }
