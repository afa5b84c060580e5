"""Pseudo-Q: the model on stand-in weights, and the whole method on real photos with real weights."""

import json
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

import zoo
import zoo.train
from ports import PHOTO, report_memory, report_speed, write_standin
from processes import ZOO, run
from support import SHARED
from zoo.boxes import area, iou
from zoo.data import Dataset, Sample, read_dataset
from zoo.evaluate.evaluation import evaluate
from zoo.evaluate.running import Protocol
from zoo.pseudo.relations import relations_among

AUTHORS = 0.55
"""Their code's time, as a multiple of the yardstick."""
TRAINING = {"preset": "light", "validations": 1}
COCO_NAMES = {
    "sofa": "couch",
    "table": "dining table",
    "television": "tv",
    "computer monitor": "tv",
    "phone": "cell phone",
    "remote control": "remote",
    "ball": "sports ball",
    "racket": "tennis racket",
}
RELATIONS = {"left", "right", "middle", "center", "top", "bottom", "front", "behind"}

Query = Mapping[str, object]


def speed(scratch: Path) -> None:
    weights, predict = write_standin("pseudo-q", scratch), ["predict", PHOTO, "the spoon on the right"]
    report_memory("pseudo-q", weights, {"first": predict, "later": predict})
    report_speed("pseudo-q", weights, _forward, AUTHORS)


def teaching(scratch: Path) -> None:
    """Queries for `coco_val`, model-labelled by OWL-ViT, and a model that is trained on them alone."""
    if not SHARED:
        print("skipped: ZOO_SHARED is not set")
        return
    report_queries(SHARED / "data/coco_val", scratch / "queries")
    report_training(scratch / "queries", SHARED / "data/refcoco", scratch)


def report_queries(coco: Path, out: Path) -> None:
    """Only the first command runs the detector. The last leaves the default queries in `out`."""
    truth, drawn = read_dataset(coco / "instances.json"), []
    every = ["--per-image", 10_000]
    for options in (["--keep-ambiguous", *every], every, ["--keep-ambiguous"], []):
        run(*ZOO, "pseudo", coco / "images", "--out", out, "-m", "owlvit-b32", "--link", *options)
        content = json.loads((out / "refs.json").read_text())
        names = {image["id"]: image["file_name"] for image in content["images"]}
        drawn.append([query | {"image": names[query["image_id"]]} for query in content["annotations"]])
    pool, clear, authors, default = drawn
    kept = {_key(query) for query in clear}
    print(f"{len(pool):,} possible queries, of which {1 - len(clear) / len(pool):.1%} are ambiguous")
    for name, queries in (("with --keep-ambiguous", authors), ("by default", default)):
        ambiguous = np.mean([_key(query) not in kept for query in queries])
        print(f"{name}: {len(queries):,} queries, {ambiguous:.1%} ambiguous among the detected objects")
        _against_truth(queries, truth)


def report_training(queries: Path, refcoco: Path, scratch: Path) -> None:
    """Nothing is chosen on `refcoco`. Long expressions are cut, as by the authors, and not refused."""
    dataset = read_dataset(refcoco)
    shares = {share / 10: _central_accuracy(dataset, share / 10) for share in range(1, 11)}
    best = max(shares, key=shares.__getitem__)
    print(
        f"a central box of half the sides: {shares[0.5]:.3f}; the best, of {best} of them: {shares[best]:.3f}"
    )
    for name, settings in (("before", {"steps": 1, "learning_rate": 1e-30}), ("after", {})):
        start = time.process_time()
        record = zoo.train.train("pseudo-q", queries, scratch / name, settings=TRAINING | settings)
        minutes = (time.process_time() - start) / 60
        detector = zoo.load(scratch / name, runtime="torch")
        result = evaluate(detector, dataset, Protocol(raw=True))
        by_source = ", ".join(f"{source} {one['Acc@0.5']:.2f}" for source, one in result.per_class.items())
        print(
            f"{name} ({record['steps']} steps, {minutes:.1f} CPU min): "
            f"Acc@0.5 {result.summary['Acc@0.5']:.3f} "
            f"({by_source}); on held-out generated queries {record['figures']['Acc@0.5']:.3f}",
            flush=True,
        )
    _report_controls(detector, dataset)


def _report_controls(detector: zoo.Detector, dataset: Dataset) -> None:
    """How much of the accuracy comes from reading the expression."""
    texts = ["person", "person on the left", "person on the right"]
    boxes = np.array(
        [[detector.predict(one.path, text).boxes[0] for text in texts] for one in dataset.samples]
    )
    in_order = np.mean(boxes[:, 1, 0::2].sum(axis=1) < boxes[:, 2, 0::2].sum(axis=1))
    print(
        f"always asked for 'person': Acc@0.5 {_accuracy(dataset, boxes[:, 0]):.3f}; "
        f"its left person is left of its right person in {in_order:.0%} of the photos"
    )


def _forward(detector: zoo.Detector, photo: Image.Image, turn: int) -> None:
    detector.predict(photo, f"spoon on the right {turn}", raw=True)


def _key(query: Query) -> str:
    return repr([query[key] for key in ("image", "expression", "bbox")])


def _against_truth(queries: Sequence[Query], truth: Dataset) -> None:
    """COCO has no colours or clothes, so only queries without them can be checked for ambiguity."""
    samples, matched, several = {sample.path.name: sample for sample in truth.samples}, {}, []
    for query in queries:
        if (name := COCO_NAMES.get(query["noun"], query["noun"])) not in truth.classes:
            continue
        sample, (x, y, width, height) = samples[query["image"]], query["bbox"]
        boxes = sample.boxes[(sample.classes == truth.classes.index(name)) & ~sample.crowd]
        overlap = iou(np.array([[x, y, x + width, y + height]]), boxes).max(initial=0)
        matched.setdefault((query["image"], x, y), []).append(overlap >= 0.5)
        words = set(query["expression"].split()) - {"on", "in", "the", *query["noun"].split()}
        if words <= RELATIONS:
            several.append(_count_fitting(words, boxes, sample) > 1)
    by_query, by_object = np.concatenate(list(matched.values())), [own[0] for own in matched.values()]
    print(
        f"  its noun's true box, IoU 0.5: {by_query.mean():.1%} of the {len(by_query):,} with a COCO noun, "
        f"and {np.mean(by_object):.1%} of their {len(by_object):,} objects\n"
        f"  several true objects fit {np.mean(several):.1%} of the {len(several):,} without colour or clothes"
    )


def _count_fitting(words: set[str], boxes: np.ndarray, sample: Sample) -> int:
    """Among those as large as the generator's own objects."""
    if not len(boxes := boxes[area(boxes) >= sample.width * sample.height / 64]):
        return 0
    return sum(words <= set(own) for own in relations_among(boxes, (sample.width, sample.height)))


def _central_accuracy(dataset: Dataset, share: float) -> float:
    central = (np.array([[-1, -1, 1, 1]]) * share + 1) / 2
    return _accuracy(dataset, central * [(one.width, one.height) * 2 for one in dataset.samples])


def _accuracy(dataset: Dataset, boxes: np.ndarray) -> float:
    """Of one box for each photo, whatever the expression."""
    overlaps = [
        iou(box[None], np.array([item.box for item in one.expressions]))[0]
        for one, box in zip(dataset.samples, boxes, strict=True)
    ]
    return float(np.mean(np.concatenate(overlaps) >= 0.5))
