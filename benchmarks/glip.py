"""GLIP-T on stand-in weights, in the unit that its authors' code was measured in."""

from functools import partial
from itertools import product
from pathlib import Path

from PIL import Image

import zoo
from measuring import medians, yardstick
from processes import ZOO, peak_memory
from reference import standin
from reference_cases import REFERENCE, cases, image_of

CASE = cases("glip-t")[0]
FULL_PROMPT = [f"thing {number}" for number in range(85)]
AUTHORS = 19


def glip(scratch: Path) -> None:
    standin.write(REFERENCE / "glip-t", weights := scratch / "glip-t.pth")
    predict = [*ZOO, "predict", image_of(CASE), "-m", "glip-t", "--weights", weights]
    runs = {"first": CASE["labels"], "later": CASE["labels"], "later, with a full prompt": FULL_PROMPT}
    for run, labels in runs.items():
        print(f"peak memory, {run}: {peak_memory([*predict, *labels]):.2f} GB", flush=True)

    unit = yardstick()
    print(f"yardstick: {unit:.2f} s; the authors' code takes {AUTHORS} of them")
    # Noise may fail the check that lets auto take bfloat16, so that is also asked for by name.
    for runtime, precision in product(("torch", "openvino"), ("float32", "auto", "bfloat16")):
        detector = zoo.load("glip-t", weights=weights, device="cpu", runtime=runtime, precision=precision)
        (seconds,) = medians({runtime: partial(_unseen, detector)}, range(4)).values()
        print(f"{detector} for {precision}: {seconds:.2f} s, {seconds / unit:.2f} yardsticks", flush=True)


def _unseen(detector: zoo.Detector, turn: int) -> None:
    """The photo and the labels change a little on each turn, so all three stages run."""
    photo = Image.open(image_of(CASE))
    photo.putpixel((turn, 0), (0, 0, 0))
    detector.predict(photo, [*CASE["labels"], str(turn)], raw=True)
