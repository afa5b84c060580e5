"""What judging a query's words gains, and what it costs."""

from collections import Counter
from pathlib import Path

import zoo
from measuring import medians, photos, report
from query_measures import asking, bright_things, f1_with_one_query_per_call, found_by_colour, true_phrases
from support import SHARED
from zoo.data import read_dataset
from zoo.evaluate.evaluation import evaluate
from zoo.evaluate.running import Protocol

_PIPELINE_THRESHOLD = 0.1
_JUDGED = ["red car", "second person from the left", "person without a hat", "cup on the table", "two dogs"]


def gains(scratch: Path) -> None:
    """`raw` in float32 equals transformers, so it stands for it here."""
    if not SHARED:
        print("skipped: ZOO_SHARED does not name the folder of data sets")
        return
    data, detector, exact = (
        SHARED / "data",
        zoo.load("owlvit-b32"),
        zoo.load("owlvit-b32", precision="float32"),
    )
    askers = {"default": asking(detector), "raw": asking(exact, raw=True, threshold=_PIPELINE_THRESHOLD)}
    sets = {name: read_dataset(data / f"attributes/{name}.json") for name in ("color", "material")}
    things = {
        "labelled by people": list(true_phrases(sets["color"])),
        "labelled by hue": list(bright_things(read_dataset(data / "coco_val"))),
    }
    for kind, ask in askers.items():
        for name, dataset in sets.items():
            figures = evaluate(detector, dataset, Protocol(raw=kind == "raw")).summary
            f1 = f1_with_one_query_per_call(ask, dataset)
            print(f"{kind}, {name}: F1 {f1:.3f}, NMS-AP {figures['NMS-AP']:.3f}", flush=True)
        for name, listed in things.items():
            found, totals = found_by_colour(ask, listed), Counter(query.split()[0] for _, query, _ in listed)
            print(
                f"{kind}, {name}:",
                ", ".join(f"{c} {found[c]}/{n}" for c, n in sorted(totals.items())),
                flush=True,
            )
    for name in ("refcoco", "refs_hard"):
        print(f"{name}: Acc@0.5 {evaluate(detector, read_dataset(data / name)).summary['Acc@0.5']:.3f}")


def cost(scratch: Path) -> None:
    detector, paths = zoo.load("owlvit-b32"), photos(42, scratch)
    contenders = {
        "judged": lambda two: detector.predict(two[0], _JUDGED),
        "raw": lambda two: detector.predict(two[1], _JUDGED, raw=True, threshold=_PIPELINE_THRESHOLD),
    }
    times = medians(contenders, zip(paths[::2], paths[1::2], strict=True))
    report("5 queries with conditions", times["judged"], times["raw"], "raw")
