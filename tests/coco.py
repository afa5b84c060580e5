"""Made-up data sets in COCO's format, and the product's AP on a real one."""

import json

import numpy as np

from zoo.data import read_dataset
from zoo.evaluate.evaluation import evaluate
from zoo.evaluate.running import Protocol


def average_precision(detector, folder, *, raw=False):
    return evaluate(detector, read_dataset(folder), Protocol(raw=raw)).summary["AP"]


def write_json(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))
    return path


def made_up(
    seed, images, categories, *, detections=30, objects=7, classes_per_image=3, crowds=0.05, tied=False
):
    """Annotations and results. Half the results lie near an object, and most of those have its class.

    With `tied`, scores and boxes are coarse, so that many are equal.
    """
    random = np.random.default_rng(seed)

    def boxes(count):
        return np.hstack([random.uniform(0, 300, (count, 2)), random.uniform(8, 180, (count, 2))])

    def listed(boxes):
        return ((boxes / 20).round().clip(1) * 20 if tied else boxes.round(2)).tolist()

    truth = {
        "info": {},
        "images": [
            {"id": n + 1, "file_name": f"{n:06}.jpg", "width": 640, "height": 480} for n in range(images)
        ],
        "categories": [{"id": n + 1, "name": f"class {n}"} for n in range(categories)],
        "annotations": [],
    }
    results = []
    for image in range(1, images + 1):
        present = random.integers(1, categories + 1, classes_per_image)
        true = boxes(random.poisson(objects))
        classes = random.choice(present, len(true))
        for box, category in zip(listed(true), classes.tolist(), strict=True):
            about = {"id": len(truth["annotations"]) + 1, "image_id": image, "category_id": category}
            truth["annotations"].append(
                about | {"bbox": box, "area": box[2] * box[3], "iscrowd": int(random.random() < crowds)}
            )
        found, labels = boxes(detections), random.integers(1, categories + 1, detections)
        if len(true):
            near = random.integers(len(true), size=(half := detections // 2))
            found[:half] = true[near] + random.normal(0, 0.08, (half, 4)) * np.tile(true[near, 2:], 2)
            labels[:half] = np.where(random.random(half) < 0.7, classes[near], random.choice(present, half))
        scores = random.random(detections).round(1 if tied else 12).tolist()
        results += [
            {"image_id": image, "category_id": label, "bbox": box, "score": score}
            for label, box, score in zip(labels.tolist(), listed(found), scores, strict=True)
        ]
    return truth, results


def by_pycocotools(truth, results, kind="bbox"):
    """Its finished evaluation of two files."""
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    reference = COCO(str(truth))
    evaluation = COCOeval(reference, reference.loadRes(str(results)), kind)
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return evaluation
