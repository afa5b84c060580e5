"""What the defaults gain, and what the tuned path costs."""

from pathlib import Path

import zoo
from coco import average_precision
from support import SHARED


def owlvit(scratch: Path) -> None:
    if not SHARED:
        print("skipped: ZOO_SHARED does not name the folder with data/coco_val")
        return
    for precision, raw in (("auto", False), ("float32", False), ("float32", True)):
        detector = zoo.load("owlvit-b32", precision=precision)
        figure = average_precision(detector, SHARED / "data/coco_val", raw=raw)
        print(f"{detector.precision}{', raw' if raw else ''}: AP {figure:.4f}", flush=True)
