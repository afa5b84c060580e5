"""A checkpoint's shape, and the fixed forms in which it takes an image and an expression."""

from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np
from PIL import Image
from tokenizers import Tokenizer

from zoo.plugin import ConfigError, Entry, Size, corners

STRIDE = 32
TOKENS = 20
"""With the start and end marks."""


@dataclass(frozen=True, kw_only=True)
class Design:
    """The entry's `options`. The defaults are those of the published checkpoints."""

    template: str = "find the region that corresponds to the description {}"
    size: int = 640
    text_layers: int = 12
    joint_layers: int = 6

    @classmethod
    def of(cls, entry: Entry) -> "Design":
        names = [field.name for field in fields(cls)]
        design = cls(**{name: entry.options[name] for name in names if name in entry.options})
        for name, holds, expected in design.rules():
            if not holds:
                value = getattr(design, name)
                raise ConfigError(
                    f"{entry.name} has the option {name} = {value!r}, which must be {expected}."
                )
        return design

    def rules(self) -> list[tuple[str, bool, str]]:
        def among(value: Any, allowed: range) -> bool:
            return type(value) is int and value in allowed

        is_template = isinstance(self.template, str) and self.template.count("{}") == 1
        return [
            ("template", is_template, "text with one {} for the expression"),
            ("size", among(self.size, range(64, 1281, 2 * STRIDE)), "a multiple of 64, up to 1280"),
            ("text_layers", among(self.text_layers, range(1, 13)), "from 1 to 12"),
            ("joint_layers", among(self.joint_layers, range(1, 13)), "from 1 to 12"),
        ]

    @property
    def cells(self) -> int:
        """Along each side of the canvas."""
        return self.size // STRIDE


class Prompter:
    """Wraps expressions in a template. It is a part of the network's input, with and without `raw`."""

    def __init__(self, tokenizer: Tokenizer, template: str) -> None:
        self._tokenizer, self._template = tokenizer, template
        self.room = TOKENS - len(self._encode(""))
        """The word pieces that are left for an expression."""
        if self.room < 1:
            raise ConfigError(f"The template {template!r} leaves none of the {TOKENS} tokens for a query.")

    def fits(self, expression: str) -> bool:
        return len(self._encode(expression)) <= TOKENS

    def __call__(self, expression: str) -> np.ndarray:
        """(TOKENS,) ids, cut short or padded with 0."""
        *start, end = self._encode(expression)
        ids = [*start[: TOKENS - 1], end]
        return np.array(ids + [0] * (TOKENS - len(ids)), np.int64)

    def _encode(self, expression: str) -> list[int]:
        return self._tokenizer.encode(self._template.replace("{}", expression).lower()).ids


class Placement(NamedTuple):
    """Where an image lies on the square canvas."""

    side: int
    ratio: float
    size: Size
    corner: tuple[int, int]

    @classmethod
    def centred(cls, image_size: Size, side: int, long_side: int | None = None) -> "Placement":
        ratio = (long_side or side) / max(image_size)
        # Two pixels reach the middle cell, without which attention would have nothing to look at.
        width, height = (max(round(length * ratio), 2) for length in image_size)
        return cls(side, ratio, (width, height), ((side - width) // 2, (side - height) // 2))

    def canvas(self, resized: Image.Image) -> np.ndarray:
        """(side, side, 4): RGB, and then 1 on the image and 0 on the padding."""
        (left, top), (width, height) = self.corner, self.size
        pixels = np.zeros((self.side, self.side, 4), np.uint8)
        pixels[top : top + height, left : left + width, :3] = np.asarray(resized)
        pixels[top : top + height, left : left + width, 3] = 1
        return pixels

    def to_image(self, outputs: np.ndarray) -> np.ndarray:
        """From (N, 4) centres and sizes in fractions of the canvas, to corners in the image's pixels."""
        on_canvas = corners(outputs, (self.side, self.side)).clip(0, self.side)
        return (on_canvas - self.corner * 2) / self.ratio

    def to_outputs(self, boxes: np.ndarray) -> np.ndarray:
        starts, ends = np.hsplit((boxes * self.ratio + self.corner * 2) / self.side, 2)
        return np.hstack([(starts + ends) / 2, ends - starts]).astype(np.float32)
