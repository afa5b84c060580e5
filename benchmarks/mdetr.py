"""MDETR on stand-in weights."""

from functools import partial
from pathlib import Path

from PIL import Image

import zoo
from ports import PHOTO, report_memory, report_speed, write_standin

EXPRESSION = "the spoon lying to the right of the cup"
# The authors' code, as a multiple of the yardstick. For PhraseCut that is with all 100 masks.
AUTHORS = {"mdetr-r101": 1.9, "mdetr-eb3": 1.0, "mdetr-r101-phrasecut": 4.7}


def mdetr(scratch: Path) -> None:
    for name, authors in AUTHORS.items():
        weights, masks = write_standin(name, scratch), name.endswith("phrasecut")
        predict = ["predict", PHOTO, EXPRESSION, *["--masks"] * masks]
        report_memory(name, weights, {"first": predict, "later": predict})
        report_speed(name, weights, partial(_forward, masks=masks), authors)
        weights.unlink()


def _forward(detector: zoo.Detector, photo: Image.Image, turn: int, *, masks: bool) -> None:
    detector.predict(photo, f"{EXPRESSION} {turn}", raw=True, masks=masks)
