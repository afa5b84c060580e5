"""The GPU tests, then the zoo beside transformers in half precision: `python benchmarks/gpu.py`.

The weights are random, of the published sizes, and nothing is downloaded.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

os.environ["HF_HUB_OFFLINE"] = "1"
sys.path.append(str(Path(__file__).parents[1] / "tests"))

import torch
from PIL import Image

import standins
import zoo
from latency import direct_call, with_quick_images
from measuring import QUERIES, medians, photos, report, seconds
from support import ROOT, environment


def compare(kind: str, device: str, scratch: Path) -> None:
    trial = device == "cpu"
    half, batches = ("bfloat16", (1, 2)) if trial else ("float16", (1, 4, 8, 16))
    network, processor = standins.write(kind, scratch / kind, small=trial, offline=True)
    detector = zoo.load(scratch / kind, device=device, runtime="torch", precision=half)
    # Grounding DINO makes float32 tensors of its own, so it runs in half precision only under autocast.
    network, processor = network.to(getattr(torch, half)), with_quick_images(processor, scratch / kind)
    peer = direct_call(network, processor, device, autocast=kind == "grounding-dino")
    paths = [scratch / f"{kind}-{number}.jpg" for number in range(4 if trial else 64)]
    for path, source in zip(paths, photos(len(paths), scratch), strict=True):
        Image.open(source).resize((640, 480)).save(path)  # One size, so that transformers need not pad.

    times = medians({"zoo": lambda path: detector.predict(path, QUERIES), "peer": peer}, paths[:21])
    report(f"{kind}, one photo", times["zoo"], times["peer"], f"transformers {half}")

    def in_batches(size: int) -> None:
        for start in range(0, len(paths), size):
            peer(*paths[start : start + size])

    ours = _second_run(lambda: list(detector.predict_many(paths, QUERIES)))
    theirs = {size: _second_run(partial(in_batches, size)) for size in batches}
    best = min(theirs, key=theirs.__getitem__)
    report(
        f"{kind}, a folder, per photo", ours / len(paths), theirs[best] / len(paths), f"its batch of {best}"
    )


def _second_run(run: Callable[[], object]) -> float:
    run()
    return seconds(run)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", help="cpu tries the steps on small networks")
    device = parser.parse_args().device
    command = [sys.executable, "-m", "pytest", "-q", "-n0", ROOT / "tests/test_gpu.py"]
    failed = subprocess.run(command, env=environment(ZOO_TEST_DEVICE=device), check=False).returncode
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["ZOO_CACHE"] = str(Path(scratch, "cache"))
        for kind in ("owlvit", "omdet", "owlv2", "grounding-dino"):
            compare(kind, device, Path(scratch))
    sys.exit(failed)


if __name__ == "__main__":
    main()
