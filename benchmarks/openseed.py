"""OpenSeeD on stand-in weights."""

import time
from functools import partial
from pathlib import Path

from PIL import Image

import zoo
from ports import PHOTO, report_memory, report_speed, write_standin
from reference_cases import cases

NAME = "openseed-t"
LABELS = cases(NAME)[0]["labels"]
AUTHORS = 7.4  # With all 100 masks, and labels that were embedded before.


def openseed(scratch: Path) -> None:
    weights = write_standin(NAME, scratch)
    Image.open(PHOTO).convert("RGB").resize((4480, 2688)).save(large := scratch / "large.jpg")
    masks = ["predict", large, *LABELS, "--masks", "--threshold", 0, "--top", 20]
    runs = {"first": masks, "20 masks at 12 megapixels": masks, "the same, raw": [*masks, "--raw"]}
    report_memory(NAME, weights, runs)

    report_speed(NAME, weights, partial(_forward, raw=True, masks=True), AUTHORS)
    print("boxes only:")
    report_speed(NAME, weights, partial(_forward, raw=False, masks=False), AUTHORS, [("auto", "auto")])

    detector = zoo.load(NAME, weights=weights, device="cpu")
    detector.predict(PHOTO, LABELS)
    for run, labels in {"other labels": LABELS[:2], "ten new labels": "abcdefghij"}.items():
        start = time.perf_counter()
        detector.predict(PHOTO, list(labels))
        print(f"the same photo, {run}: {time.perf_counter() - start:.2f} s")


def _forward(detector: zoo.Detector, photo: Image.Image, _: int, *, raw: bool, masks: bool) -> None:
    detector.predict(photo, LABELS, raw=raw, masks=masks)
