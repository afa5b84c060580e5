"""GLIP-T on stand-in weights."""

from pathlib import Path

from PIL import Image

import zoo
from ports import PHOTO, report_memory, report_speed, write_standin
from reference_cases import cases

LABELS = cases("glip-t")[0]["labels"]
FULL_PROMPT = [f"thing {number}" for number in range(85)]


def glip(scratch: Path) -> None:
    weights = write_standin("glip-t", scratch)
    runs = {"first": LABELS, "later": LABELS, "later, with a full prompt": FULL_PROMPT}
    report_memory("glip-t", weights, {run: ["predict", PHOTO, *labels] for run, labels in runs.items()})
    report_speed("glip-t", weights, _forward, authors=19)


def _forward(detector: zoo.Detector, photo: Image.Image, turn: int) -> None:
    detector.predict(photo, [*LABELS, str(turn)], raw=True)
