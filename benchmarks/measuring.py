"""Inputs, timing and reporting for the benchmarks."""

import os
import random
import statistics
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from PIL import Image

from support import SHARED
from zoo import samples

QUERIES = ["person", "red car", "dog", "coffee cup", "traffic light"]


def photos(count: int, scratch: Path) -> list[Path]:
    """Different photos: COCO's where ZOO_SHARED has them, or else crops of the samples."""
    seeded = random.Random(0)
    if SHARED:
        return seeded.sample(sorted((SHARED / "data/coco_val/images").iterdir()), count)
    paths = [scratch / f"{number}.jpg" for number in range(count)]
    for path in paths:
        image = Image.open(seeded.choice(list(samples.QUERIES)))
        image.crop((seeded.randrange(80), seeded.randrange(80), *image.size)).resize((640, 480)).save(path)
    return paths


def medians(contenders: Mapping[str, Callable[[Any], object]], inputs: Iterable[Any]) -> dict[str, float]:
    """Median seconds of each. They take turns on every input, and the first input only warms them up."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for item in inputs:
        for name, run in contenders.items():
            time.sleep(0.05)  # The other runtime's threads spin for a moment before they sleep.
            times[name].append(seconds(run, item))
    return {name: statistics.median(taken[1:]) for name, taken in times.items()}


def seconds(run: Callable[..., object], *arguments: Any) -> float:
    start = time.perf_counter()
    run(*arguments)
    return time.perf_counter() - start


def precisions(device: str) -> tuple[str, ...]:
    """float32, and then half precision if the device has it."""
    if device != "cpu":
        return "float32", "float16"
    from zoo.runtimes.converted import has_bfloat16

    return ("float32", "bfloat16") if has_bfloat16() else ("float32",)


def owl_precision() -> str:
    """ZOO_BENCHMARK_PRECISION=int8 asks for that where it is no default."""
    return os.environ.get("ZOO_BENCHMARK_PRECISION", "auto")


def yardstick() -> float:
    """Seconds of torchvision's ResNet-50 on 1 x 3 x 800 x 1216, the unit for the ports' original code."""
    import torch
    from torchvision.models import resnet50

    network = resnet50().eval()
    with torch.inference_mode():
        return medians({"resnet": network}, [torch.randn(1, 3, 800, 1216)] * 6)["resnet"]


def report(work: str, ours: float, peer: float, beside: str) -> None:
    print(f"{work}: {ours:.3f} s; {beside}: {peer:.3f} s; {peer / ours:.2f}x", flush=True)
