"""MDETR on stand-in weights, in the unit that its authors' code was measured in."""

from functools import partial
from pathlib import Path

from PIL import Image

import zoo
from measuring import medians, yardstick
from processes import ZOO, peak_memory
from reference import standin
from reference_cases import REFERENCE

PHOTO = REFERENCE / "images/coffee.png"
EXPRESSION = "the spoon lying to the right of the cup"
# The authors' code, as a multiple of the yardstick. For PhraseCut that is with all 100 masks.
AUTHORS = {"mdetr-r101": 1.9, "mdetr-eb3": 1.0, "mdetr-r101-phrasecut": 4.7}


def mdetr(scratch: Path) -> None:
    unit = yardstick()
    print(f"yardstick: {unit:.2f} s")
    for name, theirs in AUTHORS.items():
        standin.write(REFERENCE / name, weights := scratch / f"{name}.pth")
        masks = name.endswith("phrasecut")
        command = [*ZOO, "predict", PHOTO, EXPRESSION, "-m", name, "--weights", weights, *["--masks"] * masks]
        first, later = peak_memory(command), peak_memory(command)
        print(f"{name}: peak memory {first:.2f} GB on the first run, {later:.2f} GB on a later one")
        for runtime in ("torch", "openvino"):
            for precision in ("float32", "auto"):
                detector = zoo.load(name, weights=weights, device="cpu", runtime=runtime, precision=precision)
                seconds = medians({name: partial(_forward, detector, masks)}, range(4))[name]
                setting = f"{runtime}, {precision} ({detector.precision})"
                print(
                    f"  {setting}: {seconds:.2f} s, {seconds / unit:.2f} yardsticks; authors {theirs}",
                    flush=True,
                )
        weights.unlink()


def _forward(detector: zoo.Detector, masks: bool, turn: int) -> None:
    """Another pixel and another word on each turn, so that nothing is reused."""
    image = Image.open(PHOTO)
    image.putpixel((0, 0), (turn, 0, 0))
    detector.predict(image, f"{EXPRESSION} {turn}", raw=True, masks=masks)
