"""What the defaults gain, what the tuned path costs, and how two detectors compare."""

import subprocess
import sys
from pathlib import Path

import zoo
from coco import average_precision
from processes import ZOO, run
from support import ROOT, SHARED

_SKIPPED = "skipped: ZOO_SHARED does not name the folder of data sets"
_CELLS = "RBC=red blood cell", "WBC=white blood cell", "Platelets=platelet"


def owlvit(scratch: Path) -> None:
    if not SHARED:
        print(_SKIPPED)
        return
    for precision, raw in (("auto", False), ("float32", False), ("float32", True)):
        detector = zoo.load("owlvit-b32", precision=precision)
        figure = average_precision(detector, SHARED / "data/coco_val", raw=raw)
        print(f"{detector.precision}{', raw' if raw else ''}: AP {figure:.4f}", flush=True)


def data_sets(scratch: Path) -> None:
    """OWL-ViT's default answer on everyday photos, and on images unlike its training data."""
    if not SHARED:
        print(_SKIPPED)
        return
    cells = ["--split", "test", *(f"--class={wording}" for wording in _CELLS)]
    for name, options in {"coco_val": [], "bccd": cells}.items():
        print(run(*ZOO, "eval", SHARED / "data" / name, "-m", "owlvit-b32", *options), flush=True)


def comparison(scratch: Path, limit: int = 40) -> None:
    """OWL-ViT beside the DETR example plugin. The report stays in build/comparison."""
    if not SHARED:
        print(_SKIPPED)
        return
    site, out = scratch / "site", ROOT / "build/comparison"
    install = ["install", "-q", "--no-deps", "--target", site, ROOT / "examples/zoo-detr"]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    options = ["-m", "owlvit-b32", "-m", "detr-resnet-50", "--limit", limit, "--out", out]
    print(run(*ZOO, "compare", SHARED / "data/coco_val", *options, PYTHONPATH=site), out / "report.html")
