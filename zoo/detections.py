"""The one result type: what was found in one image."""

import json
import math
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, overload

import numpy as np
from PIL import Image

from zoo import conversions, label_maps
from zoo.drawing import draw_boxes, draw_map, draw_masks, save_picture
from zoo.errors import UsageError, suggestion
from zoo.family import Mode
from zoo.masks import Masks
from zoo.sources import Source

if TYPE_CHECKING:
    from zoo.query.explaining import Explanation

_NOTEBOOK_SIDE = 900


class Detection(NamedTuple):
    label: str
    score: float
    box: tuple[float, float, float, float]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Detections:
    """Parallel arrays, best first. Index it as an array: `found[found.scores > 0.5]`, `found[:3]`."""

    boxes: np.ndarray
    """(N, 4) as `[x0, y0, x1, y1]`, in pixels of the upright image."""
    scores: np.ndarray
    """NaN where the model gives no confidence."""
    labels: list[str]
    masks: Masks | None = None
    mask_model: str | None = None
    """The model that made the masks, if it is not `model`."""
    mode: Mode | None = None
    """Set by `segment`."""
    stuff: Sequence[str] = ()
    """Those of the queries that were given as stuff."""
    answer: str | None = None
    """To the question, for `ask`."""
    answer_score: float | None = None
    explanations: "Sequence[Explanation] | None" = None
    """One for each query, if they were asked for."""
    width: int
    height: int
    model: str
    image: str | None = None
    """The path or URL, as it was given."""
    frame: int | None = None
    """In a video, counted from 0."""
    time: float | None = None
    """Of that frame, in seconds."""
    queries: Sequence[str] = ()
    """Every label that could have been given."""
    assumes_presence: bool = False
    """The model points at something even when the thing is absent."""
    source: Source | None = None

    def __len__(self) -> int:
        return len(self.labels)

    def __iter__(self) -> Iterator[Detection]:
        for label, score, box in zip(self.labels, self.scores.tolist(), self.boxes.tolist(), strict=True):
            yield Detection(label, score, tuple(box))

    @overload
    def __getitem__(self, rows: int) -> Detection: ...
    @overload
    def __getitem__(self, rows: slice | Sequence[int] | np.ndarray) -> "Detections": ...
    def __getitem__(self, rows: Any) -> "Detection | Detections":
        if isinstance(rows, bool):  # What `found.labels == "cup"` gives, labels being a list.
            raise UsageError('To select by label, call filter("cup").')
        chosen = np.arange(len(self))[rows]
        if chosen.ndim == 0:
            return next(iter(self[chosen[None]]))
        labels = [self.labels[row] for row in chosen]
        masks = None if self.masks is None else self.masks[chosen]
        return replace(self, boxes=self.boxes[chosen], scores=self.scores[chosen], labels=labels, masks=masks)

    def filter(self, *labels: str, threshold: float = 0) -> "Detections":
        """Those with one of the labels, if any is given, and a score of at least `threshold`."""
        for label in labels:
            if not isinstance(label, str):
                raise UsageError(
                    f'Give each label as its own argument, as in filter("cat", "dog"), not {label!r}.'
                )
            if self.queries and label not in self.queries:
                raise UsageError(f"{label!r} was not among the queries.{suggestion(label, self.queries)}")
        if threshold > 0 and np.isnan(self.scores).any():
            raise no_threshold(self.model)
        wanted = np.array([not labels or label in labels for label in self.labels], bool)
        return self[wanted & ~(self.scores < threshold)]

    def counts(self) -> Counter[str]:
        return Counter(self.labels)

    def to_dict(self) -> dict[str, Any]:
        """The record that `zoo predict --json` prints."""
        record: dict[str, Any] = {name: getattr(self, name) for name in ("image", "width", "height", "model")}
        if self.frame is not None:
            record |= {"frame": self.frame, "time": self.time}
        if self.mask_model:
            record["mask_model"] = self.mask_model
        if self.mode:
            record["mode"] = self.mode.value
        if self.assumes_presence:
            record["assumes_presence"] = True
        if self.answer is not None:
            record |= {"answer": self.answer, "answer_score": _short(self.answer_score or 0)}
        record["detections"] = [
            {
                "label": label,
                "score": None if math.isnan(score) else _short(score),
                "box": list(map(_short, box)),
            }
            | ({"stuff": True} if label in self.stuff else {})
            for label, score, box in self
        ]
        if self.masks is not None:
            for detection, mask in zip(record["detections"], self.masks.to_coco(), strict=True):
                detection["mask"] = mask
        if self.explanations is not None:
            record["explanations"] = [explanation.to_dict() for explanation in self.explanations]
        return record

    def to_json(self) -> str:
        return json.dumps(self.to_dict())

    def to_csv(self, *, header: bool = True) -> str:
        """One row for each detection, or one without a label if there is none."""
        return conversions.to_csv(self, header)

    def to_supervision(self) -> Any:
        """A `supervision.Detections`. A class's id is its place among the queries."""
        return conversions.to_supervision(self)

    def picture(self, *, max_side: int | None = None) -> Image.Image:
        """The upright RGB image that the boxes refer to, shrunk if it is longer than `max_side`."""
        short, long = sorted((self.width, self.height))
        image = self._decoded(max_side and math.ceil(max_side * short / long)).copy()
        image.info = {}
        if max_side:
            image.thumbnail((max_side, max_side))
        return image

    def crops(self, *, margin: float = 0) -> list[Image.Image]:
        """Each box cut out, with `margin` times its size added on every side."""
        image, crops = self._decoded(), []
        for x0, y0, x1, y1 in self.boxes.tolist():
            across, down = (x1 - x0) * margin, (y1 - y0) * margin
            left, right = _pixel_span(x0 - across, x1 + across, self.width)
            top, bottom = _pixel_span(y0 - down, y1 + down, self.height)
            crop = image.crop((left, top, right, bottom))
            crop.info = {}
            crops.append(crop)
        return crops

    def cutouts(self) -> list[Image.Image]:
        """Each mask cut out to its own bounds, as an RGBA image that is transparent elsewhere."""
        if self.masks is None:
            raise UsageError("Cut-outs need masks. Ask for them with masks=True.")
        image, cutouts = self._decoded(), []
        for mask in self.masks:
            stencil = Image.fromarray(mask)
            bounds = stencil.getbbox() or (0, 0, 1, 1)
            # Pasted, so that no hidden pixel of the photo stays in the file.
            cutout = Image.new("RGBA", (bounds[2] - bounds[0], bounds[3] - bounds[1]))
            cutout.paste(image.crop(bounds), mask=stencil.crop(bounds))
            cutouts.append(cutout)
        return cutouts

    def draw(self, *, max_side: int | None = None) -> Image.Image:
        """The image with the boxes, masks and labels on it."""
        image = self.picture(max_side=max_side)
        if self.masks is not None and self.mode in (Mode.SEMANTIC, Mode.PANOPTIC):
            draw_map(image, self.masks, self.labels, self.queries)
            return image
        boxes = self.boxes * np.array([image.width / self.width, image.height / self.height] * 2)
        if self.masks is not None:
            draw_masks(image, self.masks, self.labels, self.queries)
        draw_boxes(image, boxes, self.labels, self.scores, self.queries)
        return image

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write `draw()` in the format that the suffix names. The source image is never overwritten."""
        target = self._not_the_source(Path(path))
        save_picture(self.draw(), target)

    def label_map(self) -> np.ndarray:
        """Each pixel's detection, or in semantic mode its query, counted from 1. The rest are 0."""
        return label_maps.label_map(self)

    def save_label_map(self, path: str | os.PathLike[str]) -> None:
        """Write `label_map()` as NAME.png, and what its numbers mean as NAME.legend.json."""
        label_maps.save_label_map(self, self._not_the_source(Path(path)))

    def _decoded(self, resolution: int | None = None) -> Image.Image:
        """Not to be changed, since it may be the source's own."""
        if self.source is None:
            raise UsageError("These detections have no image.")
        return self.source.picture(resolution=resolution).image

    def _not_the_source(self, path: Path) -> Path:
        with suppress(OSError):  # The path is new, or the source is a URL.
            if self.source and self.source.name and path.samefile(self.source.name):
                raise UsageError(f"Not saving to {path}: it is the source image.")
        return path

    def __repr__(self) -> str:
        found = ", ".join(f"{count} x {label!r}" for label, count in self.counts().items()) or "nothing"
        return (
            f"<Detections of {self.model} in {self.image or f'{self.width} x {self.height} pixels'}: {found}>"
        )

    def _repr_jpeg_(self) -> bytes | None:
        if self.source is None:
            return None
        buffer = BytesIO()
        self.draw(max_side=_NOTEBOOK_SIDE).save(buffer, "JPEG", quality=90, subsampling=0)
        return buffer.getvalue()


def no_threshold(model: str) -> UsageError:
    return UsageError(f"{model} gives no confidence, so a threshold above 0 cannot apply.")


def _short(value: float) -> float:
    """Nine digits give back a float32 exactly, without the noise of its float64 form."""
    return float(f"{value:.9g}")


def _pixel_span(start: float, end: float, size: int) -> tuple[int, int]:
    first = min(max(math.floor(start), 0), size - 1)
    return first, min(max(math.ceil(end), first + 1), size)
