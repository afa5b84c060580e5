"""What the authors' own code gave on the stand-in checkpoints of tests/reference."""

import json
from pathlib import Path

import numpy as np
from PIL import Image

from zoo.boxes import clip

REFERENCE = Path(__file__).with_name("reference")


def cases(name):
    return json.loads((REFERENCE / name / "cases.json").read_text())


def image_of(case):
    return REFERENCE / "images" / case["image"]


def assert_matches_case(detections, case, *, labels=True):
    """`detections` is the list in a JSON record. Its best ones must be the case's, in order."""
    expected, tolerance = case["detections"], case["tolerance"]
    actual = detections[: len(expected)]
    if labels:
        assert [found["label"] for found in actual] == [found["label"] for found in expected]
    scores, boxes = ([found[key] for found in expected] for key in ("score", "box"))
    boxes = clip(np.array(boxes), Image.open(image_of(case)).size)
    np.testing.assert_allclose([found["score"] for found in actual], scores, rtol=0, atol=tolerance["score"])
    np.testing.assert_allclose([found["box"] for found in actual], boxes, rtol=0, atol=tolerance["box_px"])
