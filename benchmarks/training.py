"""Training `atss-efl-r18` on the BCCD blood cells, which ZOO_SHARED must hold."""

import json
import statistics
import time
from itertools import product
from pathlib import Path

import numpy as np
from PIL import Image

from processes import ZOO, peak_memory, run
from support import SHARED
from zoo.boxes import area, clip
from zoo.data import Dataset, read_dataset

KEPT_IMAGES = {"WBC": 10, "Platelets": 10}
"""In how many of the 205 training images each thinned class stays. Up to 10 is rare, by LVIS's rule."""
SHORT_RUN = ("--steps", 250, "--set", "validations=1")


def defaults(scratch: Path) -> None:
    if not (bccd := _bccd()):
        return
    start = time.perf_counter()
    peak = peak_memory([*ZOO, "train", "atss-efl-r18", bccd, "--split", "train", "--out", scratch / "cells"])
    print(f"training: {(time.perf_counter() - start) / 60:.1f} min; peak memory: {peak:.2f} GB")
    figures = json.loads(run(*ZOO, "eval", bccd, "--split", "test", "-m", scratch / "cells", "--json"))
    print(f"on the test split: AP50 {figures['AP50']:.3f}, AP {figures['AP']:.3f}, F1 {figures['F1']:.3f}")


def long_tail(scratch: Path) -> None:
    """The Equalized Focal Loss against focal loss. Nothing is chosen by validation, so that is on `test`."""
    if not (bccd := _bccd()):
        return
    thinned = _thin_out(read_dataset(bccd, split="train"), scratch / "thinned")
    results: dict[tuple[str, str, str], list[float]] = {}
    for seed, loss in product(range(3), ("efl", "focal")):
        command = ["train", "atss-efl-r18", thinned, "--val", bccd, "--val-split", "test", "--json"]
        settings = [*SHORT_RUN, "--seed", seed, "--set", f"loss={loss}", "--out", scratch / f"{loss}-{seed}"]
        record = json.loads(run(*ZOO, *command, *settings))
        for (name, figures), key in product((record["groups"] | record["classes"]).items(), ("AP", "AP50")):
            results.setdefault((name, key, loss), []).append(figures[key])
    for (name, key, loss), values in sorted(results.items()):
        seeds = ", ".join(f"{value:.3f}" for value in values)
        print(f"{name}, {key}, {loss}: {statistics.mean(values):.3f} ({seeds})")


def _thin_out(dataset: Dataset, folder: Path) -> Path:
    """A removed cell is painted over. Left in the picture, it would be taught as background."""
    random, kept = np.random.default_rng(0), {}
    for name, count in KEPT_IMAGES.items():
        number = dataset.classes.index(name)
        holders = [row for row, sample in enumerate(dataset.samples) if number in sample.classes]
        kept[number] = random.choice(holders, count, replace=False)
    folder.mkdir()
    images, annotations = [], []
    for row, sample in enumerate(dataset.samples):
        image, boxes = Image.open(sample.path), sample.boxes
        removed = np.array([number in kept and row not in kept[number] for number in sample.classes])
        plasma = tuple(np.percentile(image, 80, axis=(0, 1)).astype(int).tolist())
        for box in boxes[removed]:
            image.paste(plasma, tuple(box.astype(int).tolist()))
            removed |= area(clip(boxes - np.tile(box[:2], 2), tuple(box[2:] - box[:2]))) > area(boxes) / 2
        image.save(folder / f"{row}.jpg", quality=95)
        images.append({"id": row, "file_name": f"{row}.jpg", "width": image.width, "height": image.height})
        for (x0, y0, x1, y1), number in zip(boxes[~removed], sample.classes[~removed].tolist(), strict=True):
            box = [x0, y0, x1 - x0, y1 - y0]
            annotations.append({"id": len(annotations), "image_id": row, "category_id": number, "bbox": box})
    categories = [{"id": number, "name": name} for number, name in enumerate(dataset.classes)]
    content = {"images": images, "annotations": annotations, "categories": categories}
    (path := folder / "annotations.json").write_text(json.dumps(content))
    return path


def _bccd() -> Path | None:
    if not SHARED:
        print("skipped: ZOO_SHARED is not set")
    return SHARED and SHARED / "data/bccd"
