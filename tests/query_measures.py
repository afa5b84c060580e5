"""How well a detector respects the words of a query. `ask(path, query)` gives boxes and scores."""

from collections import Counter

import numpy as np
from PIL import Image

from zoo.boxes import iou
from zoo.evaluate import Found, score

# In degrees. The gaps leave out what people would name either way.
_HUES = {"red": (-12, 10), "orange": (18, 36), "yellow": (45, 65), "green": (80, 160), "blue": (195, 245)}


def asking(detector, **settings):
    def ask(path, query):
        found = detector.predict(path, query, **settings)
        return found.boxes, found.scores

    return ask


def f1_with_one_query_per_call(ask, dataset):
    found = []
    for sample in dataset.samples:
        answers = [ask(sample.path, dataset.classes[number]) for number in sample.asked]
        classes = np.repeat(sample.asked, [len(scores) for _, scores in answers])
        found.append(Found(*map(np.concatenate, zip(*answers, strict=True)), classes))
    return score(dataset, found).summary()["F1"]


def bright_things(dataset):
    """Objects whose box is mostly of one strong hue. By this rule, some get the background's colour."""
    for sample in dataset.samples:
        image = Image.open(sample.path).convert("RGB").convert("HSV")
        for box, number in zip(sample.boxes[~sample.crowd], sample.classes[~sample.crowd], strict=True):
            name, sides = dataset.classes[number], box[2:] - box[:2]
            if name in ("person", "dining table") or sides.min() < 16:
                continue
            middle = image.crop((box + np.concatenate([sides, -sides]) * 0.15).tolist())
            hue, saturation, value = np.asarray(middle).reshape(-1, 3).T / 255
            for colour, (low, high) in _HUES.items():
                # Dull orange and yellow are brown.
                strong = (saturation > (0.65 if colour == "orange" else 0.4)) & (
                    value > (0.65 if 0 < low < 60 else 0.35)
                )
                if (((hue * 360 - low) % 360 < high - low) & strong).mean() > 0.4:
                    yield sample.path, f"{colour} {name}", box


def true_phrases(dataset):
    for sample in dataset.samples:
        for box, number in zip(sample.boxes, sample.classes, strict=True):
            yield sample.path, dataset.classes[number], box


def found_by_colour(ask, things):
    hits = (query for path, query, box in things if (iou(ask(path, query)[0], box[None]) >= 0.5).any())
    return Counter(query.split()[0] for query in hits)
