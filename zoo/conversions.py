"""Detections for other programs: spreadsheets and supervision."""

import csv
import math
from io import StringIO
from typing import TYPE_CHECKING, Any

import numpy as np

from zoo.errors import ZooError

if TYPE_CHECKING:
    from zoo.detections import Detections

_COLUMNS = "image frame time width height model label score x0 y0 x1 y1 mask_area".split()


def to_csv(found: "Detections", header: bool) -> str:
    text = StringIO()
    writer = csv.writer(text, lineterminator="\n")
    if header:
        writer.writerow(_COLUMNS)
    about = [
        _inert(found.image or ""),
        found.frame,
        found.time,
        found.width,
        found.height,
        _inert(found.model),
    ]
    areas = [None] * len(found) if found.masks is None else found.masks.areas.tolist()
    for (label, score, box), area in zip(found, areas, strict=True):
        sides = (f"{side:.2f}" for side in box)
        writer.writerow([*about, _inert(label), "" if math.isnan(score) else f"{score:.6f}", *sides, area])
    if not found:
        writer.writerow(about + [""] * (len(_COLUMNS) - len(about)))
    return text.getvalue()


def to_supervision(found: "Detections") -> Any:
    try:
        import supervision
    except ImportError as error:
        raise ZooError("supervision is not installed. Install the extra: ovd-zoo[supervision].") from error
    numbers = {label: number for number, label in enumerate(dict.fromkeys([*found.queries, *found.labels]))}
    return supervision.Detections(
        xyxy=found.boxes.astype(np.float32).reshape(-1, 4),
        mask=None if found.masks is None else np.asarray(found.masks),
        confidence=None if np.isnan(found.scores).any() else found.scores.copy(),
        class_id=np.array([numbers[label] for label in found.labels], int),
        data={"class_name": np.array(found.labels, str)},
    )


def _inert(text: str) -> str:
    """Spreadsheets run a cell that starts like a formula, unless an apostrophe comes first."""
    text = text.replace("\r", " ")  # It would end the row.
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
