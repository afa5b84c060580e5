"""What every port reports, on stand-in weights, in the unit that its authors' code was measured in."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from itertools import count, product
from pathlib import Path

from PIL import Image

import zoo
from measuring import medians, precisions, yardstick
from processes import ZOO, peak_memory
from reference import standin
from reference_cases import REFERENCE

PHOTO = REFERENCE / "images/coffee.png"
_CPU = precisions("cpu")
# Noise may fail the check that lets auto take bfloat16, so that is also asked for by name.
SETTINGS = tuple(product(("torch", "openvino"), ("auto", *_CPU) if "bfloat16" in _CPU else _CPU))

Forward = Callable[[zoo.Detector, Image.Image, int], object]
"""Gets a photo and a number that no earlier call had. In a query, the number makes the text stage run too."""

_turns = count()


def write_standin(name: str, scratch: Path) -> Path:
    standin.write(REFERENCE / name, weights := scratch / f"{name}.pth")
    return weights


def report_memory(name: str, weights: Path, runs: Mapping[str, Sequence[object]]) -> None:
    """Each run gives the arguments of a `zoo` command. The first also converts the model."""
    for run, arguments in runs.items():
        peak = peak_memory([*ZOO, *arguments, "-m", name, "--weights", weights])
        print(f"{name}, peak memory, {run}: {peak:.2f} GB", flush=True)


def report_speed(
    name: str, weights: Path, forward: Forward, authors: float, settings: Sequence[tuple[str, str]] = SETTINGS
) -> None:
    """Time `forward` with each runtime and precision. `authors` is their code's time in yardsticks."""
    print(f"{name}: the yardstick is {_unit():.2f} s, and the authors' code takes {authors} of them")
    for runtime, precision in settings:
        detector = zoo.load(name, weights=weights, device="cpu", runtime=runtime, precision=precision)
        seconds = medians({name: partial(_on_unseen_photo, forward, detector)}, range(4))[name]
        figures = f"{seconds:.2f} s, {seconds / _unit():.2f} yardsticks, {authors * _unit() / seconds:.2f}x"
        print(f"  {runtime}, {precision} ({detector.precision}): {figures}", flush=True)


@cache
def _unit() -> float:
    return yardstick()


def _on_unseen_photo(forward: Forward, detector: zoo.Detector, _: int) -> None:
    photo, turn = Image.open(PHOTO), next(_turns)
    photo.putpixel((turn % photo.width, 0), (255, 0, 255))
    forward(detector, photo, turn)
