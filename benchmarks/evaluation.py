"""Scoring saved predictions: whole processes, from two files to the figures."""

import json
import sys
import time
from pathlib import Path

from coco import made_up, write_json
from measuring import report
from processes import ZOO, peak_memory, run
from support import ROOT

_PYCOCOTOOLS = "import sys, coco; print(coco.by_pycocotools(*sys.argv[1:]).stats[0])"
_FASTER_COCO_EVAL = """
import sys
from faster_coco_eval import COCO, COCOeval_faster
truth = COCO(sys.argv[1])
evaluation = COCOeval_faster(truth, truth.loadRes(sys.argv[2]), "bbox")
evaluation.run()
print(evaluation.stats[0])
"""


def scoring(scratch: Path) -> None:
    files = _files(scratch, 5000, 80)
    ours, printed = _timed(_command(*files))
    for name, script in {"pycocotools": _PYCOCOTOOLS, "faster-coco-eval": _FASTER_COCO_EVAL}.items():
        peer, theirs = _timed([sys.executable, "-c", script, *files], PYTHONPATH=ROOT / "tests")
        report("5,000 images of 100 detections, AP and NMS-AP", ours, peer, f"{name}, AP alone")
        print(f"  their AP differs by {abs(json.loads(printed)['AP'] - float(theirs.split()[-1])):.1e}")

    tenth, _ = _timed(_command(*_files(scratch, 500, 80)))
    tenfold, _ = _timed(_command(*_files(scratch, 50_000, 80)))
    print(f"500, 5,000 and 50,000 images: {tenth:.2f} s, {ours:.2f} s and {tenfold:.2f} s")

    command = _command(*_files(scratch, 2109, 7301, objects=1.02, classes_per_image=4))
    print(f"2,109 images and 7,301 categories: {_timed(command)[0]:.2f} s, {peak_memory(command):.2f} GB")


def _files(scratch: Path, images: int, categories: int, **shape: float) -> tuple[Path, Path]:
    truth, results = made_up(0, images, categories, detections=100, crowds=0.01, **shape)
    return write_json(scratch / "truth.json", truth), write_json(scratch / "results.json", results)


def _command(truth: Path, results: Path) -> list[object]:
    return [*ZOO, "eval", truth, "--predictions", results, "--metric", "nms-ap", "--json"]


def _timed(command: list[object], **env: object) -> tuple[float, str]:
    start = time.perf_counter()
    printed = run(*command, **env)
    return time.perf_counter() - start, printed
