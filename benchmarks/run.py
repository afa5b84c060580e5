"""Measure the zoo beside transformers, in one run: `python benchmarks/run.py [SECTION...]`."""

import argparse
import os
import sys
import tempfile
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))  # For the stand-ins and the AP measure.

import accuracy
import atss_efl
import demo
import evaluation
import exports
import glip
import interfaces
import labelling
import latency
import masks
import mdetr
import openseed
import processes
import pseudo_q
import queries
import training

SECTIONS = {
    "processes": processes.whole_processes,
    "plugins": processes.many_plugins,
    "owlvit": latency.owlvit,
    "exports": exports.owlvit,
    "families": latency.families,
    "glip": glip.glip,
    "mdetr": mdetr.mdetr,
    "openseed": openseed.openseed,
    "pseudo-q": pseudo_q.speed,
    "pseudo-q-teaching": pseudo_q.teaching,
    "masks": masks.masks,
    "atss-efl": atss_efl.atss_efl,
    "training": training.defaults,
    "long-tail": training.long_tail,
    "labelling": labelling.throughput,
    "labelling-memory": labelling.memory,
    "tiles": labelling.tiles,
    "distilling": labelling.distilling,
    "interfaces": interfaces.jobs,
    "demo": demo.serving,
    "accuracy": accuracy.owlvit,
    "data-sets": accuracy.data_sets,
    "query-gains": queries.gains,
    "query-cost": queries.cost,
    "comparison": accuracy.comparison,
    "evaluation": evaluation.scoring,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}; all by default")
    chosen = parser.parse_args().sections or list(SECTIONS)
    if unknown := set(chosen) - set(SECTIONS):
        parser.error(f"unknown section {unknown.pop()}")
    for name in chosen:
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["ZOO_CACHE"] = str(Path(scratch, "cache"))
            print(f"\n## {name}\n", flush=True)
            SECTIONS[name](Path(scratch))


if __name__ == "__main__":
    main()
