"""COCO's box AP of a detector, as the accuracy tests and benchmarks take it."""

import json

from faster_coco_eval import COCO, COCOeval_faster


def average_precision(detector, folder, *, raw=False):
    """All class names go in one call, and the 100 best detections of each photo count."""
    truth = json.loads((folder / "instances.json").read_bytes())
    categories = {category["name"]: category["id"] for category in truth["categories"]}
    paths = [folder / "images" / image["file_name"] for image in truth["images"]]
    results = detector.predict_many(paths, list(categories), threshold=0, top=100, raw=raw)
    predictions = [
        {
            "image_id": image["id"],
            "category_id": categories[label],
            "score": score,
            "bbox": [x0, y0, x1 - x0, y1 - y0],
        }
        for image, found in zip(truth["images"], results, strict=True)
        for label, score, (x0, y0, x1, y1) in found
    ]
    reference = COCO(truth)
    evaluation = COCOeval_faster(reference, reference.loadRes(predictions), "bbox")
    evaluation.run()
    return float(evaluation.stats[0])
