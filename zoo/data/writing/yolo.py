"""YOLO's files, as Ultralytics reads them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import yaml

from zoo.data.writing.outlines import outline


def yolo_settings(classes: Sequence[str], folders: Mapping[str, str], description: str) -> str:
    """Without a `path`, the folders are taken from where the file lies, so the set can be moved."""
    settings = {"description": description, **folders, "names": dict(enumerate(classes))}
    return yaml.safe_dump(settings, sort_keys=False, allow_unicode=True, width=1000)


def yolo_lines(record: Mapping[str, Any], numbers: Mapping[str, int]) -> str:
    size, lines = np.array([record["width"], record["height"]]), []
    for one in record["detections"]:
        x0, y0, x1, y1 = one["box"]
        points = np.array([[(x0 + x1) / 2, (y0 + y1) / 2], [x1 - x0, y1 - y0]])
        if "mask" in one and not len(points := outline(one["mask"])):
            points = np.array([[x0, y0], [x1, y0], [x1, y1], [x0, y1]])  # A file has boxes or polygons.
        values = " ".join(f"{value:.6f}" for value in (points / size).clip(0, 1).ravel())
        lines.append(f"{numbers[one['label']]} {values}\n")
    return "".join(lines)
