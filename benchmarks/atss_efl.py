"""ATSS-EFL R50 on stand-in weights, with all 1,203 classes."""

from pathlib import Path

from ports import PHOTO, report_memory, report_speed, write_standin

NAME = "atss-efl-r50"


def atss_efl(scratch: Path) -> None:
    weights = write_standin(NAME, scratch)
    report_memory(NAME, weights, dict.fromkeys(("first", "later"), ("predict", PHOTO)))
    report_speed(NAME, weights, lambda detector, photo, _: detector.predict(photo, raw=True), authors=6.1)
