"""Whole processes, from start to exit."""

import subprocess
import sys
import time
from pathlib import Path

import toys
from measuring import QUERIES, medians, owl_precision, photos, report
from support import OWL_REPO, environment

ZOO = [sys.executable, "-m", "zoo"]
PIPELINE = f"""
import sys
from transformers import pipeline
detect = pipeline("zero-shot-object-detection", model={OWL_REPO!r})
print(detect(sys.argv[1], candidate_labels=sys.argv[2:]))
"""
# A child's peak starts from its parent's size, so a small process has to stand between.
PEAK_MEMORY = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024))
"""


def run(*command: object, **env: object) -> str:
    return subprocess.run(
        list(map(str, command)), check=True, capture_output=True, text=True, env=environment(**env)
    ).stdout


def peak_memory(command: list[object]) -> float:
    """In GB."""
    return int(run(sys.executable, "-c", PEAK_MEMORY, *command)) / 1e9


def whole_processes(scratch: Path) -> None:
    def predict(path: Path) -> list[object]:
        return [*ZOO, "predict", path, *QUERIES, "-m", "owlvit-b32", "--precision", owl_precision()]

    paths = photos(6, scratch)
    run(*ZOO, "pull", "owlvit-b32", ZOO_CACHE=scratch / "other")
    start = time.perf_counter()
    run(*predict(paths[0]))
    print(f"the first run ever, beyond the download: {time.perf_counter() - start:.1f} s")
    contenders = {
        "zoo": lambda path: run(*predict(path)),
        "peer": lambda path: run(sys.executable, "-c", PIPELINE, path, *QUERIES),
    }
    times = medians(contenders, paths)
    report("zoo predict", times["zoo"], times["peer"], "a script using the pipeline")
    print(f"peak memory: {peak_memory(predict(paths[0])):.2f} GB")


def many_plugins(scratch: Path) -> None:
    for number in range(20):
        toys.install_plain(scratch / "site", f"plugin{number}")
    contenders = {
        "none": lambda _: run(*ZOO, "list"),
        "twenty": lambda _: run(*ZOO, "list", PYTHONPATH=scratch / "site"),
    }
    times = medians(contenders, range(31))
    added = times["twenty"] - times["none"]
    print(f"zoo list: {times['none']:.3f} s; 20 more plugins add {added * 1000:.0f} ms")
