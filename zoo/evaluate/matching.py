"""COCO's greedy matching of predictions to objects, for all images and classes at once.

pycocotools measures the overlaps. Its own matching visits every pair of image and class in Python, which
takes minutes for thousands of classes. The tests hold the results equal to its own.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from pycocotools import mask as coco_masks

from zoo.data import Dataset, Sample
from zoo.data.shapes import encoded_masks
from zoo.evaluate.found import Found, with_sizes

IOUS = np.linspace(0.5, 0.95, 10)


class Objects(NamedTuple):
    """The labelled objects of all images, in the data set's order."""

    images: np.ndarray
    classes: np.ndarray
    areas: np.ndarray
    crowd: np.ndarray
    ignored: np.ndarray
    ranks: np.ndarray
    """An order that rests on the objects alone."""


class Overlaps(NamedTuple):
    """The pairs of a prediction and an object, of any class, whose IoU is at least 0.5."""

    predictions: np.ndarray
    objects: np.ndarray
    ious: np.ndarray


@dataclass(frozen=True, eq=False)
class Pool:
    """The predictions of all images, best first, and the objects that they may have found."""

    images: np.ndarray
    rows: np.ndarray
    """With `images`, where each stood in the caller's `Found`."""
    classes: np.ndarray
    scores: np.ndarray
    areas: np.ndarray
    objects: Objects
    overlaps: Overlaps
    """With a crowd, the IoU is the share of the prediction that lies inside it."""
    plain_overlaps: Overlaps

    @classmethod
    def of(cls, dataset: Dataset, found: Sequence[Found], masks: bool) -> "Pool":
        samples = dataset.samples
        images, rows = _flat_positions([len(one) for one in found])
        boxes, scores, classes = (_joined(found, name) for name in ("boxes", "scores", "classes"))
        order = _best_first(dataset, images, boxes, scores, classes)
        if masks:
            areas = np.array([coco_masks.area(mask) for one in found for mask in one.masks or ()], float)
        else:
            areas = with_sizes(boxes)[:, 2:].prod(axis=1)
        fields = [_joined(samples, name) for name in ("classes", "areas", "crowd", "ignored")]
        ranks = np.argsort(np.lexsort((*fields, *_joined(samples, "boxes").T)))
        objects = Objects(_flat_positions([len(sample.boxes) for sample in samples])[0], *fields, ranks)  # type: ignore[call-arg]
        overlaps = _overlaps(samples, found, masks, np.argsort(order))
        return cls(
            images[order], rows[order], classes[order], scores[order], areas[order], objects, *overlaps
        )

    def match(self, entered: np.ndarray, ignored: np.ndarray) -> np.ndarray:
        """(IoUs, predictions): the object that each entered prediction takes, or -1.

        In order of score, each takes the free object of its class that it overlaps most, and an `ignored`
        one only if there is no other. A crowd is always free.
        """
        predictions, objects, ious = self.overlaps
        pairs = entered[predictions] & (self.classes[predictions] == self.objects.classes[objects])
        predictions, objects, ious = predictions[pairs], objects[pairs], ious[pairs]
        # Only predictions of one image and class compete, so each such group's n-th best chooses at once.
        choosers, pair_chooser = np.unique(predictions, return_inverse=True)
        turns = places_within(self.groups[choosers])[pair_chooser]
        order = np.lexsort((-self.objects.ranks[objects], -ious, ignored[objects], predictions, turns))

        taken = np.zeros((len(IOUS), len(ignored)), bool)
        matches = np.full((len(IOUS), len(self.scores)), -1, np.int32)
        for turn in np.split(order, np.flatnonzero(np.diff(turns[order])) + 1):
            levels, options = np.nonzero((ious[turn] >= IOUS[:, None]) & ~taken[:, objects[turn]])
            who, what = predictions[turn][options], objects[turn][options]
            first = (np.diff(who, prepend=-1) != 0) | (np.diff(levels, prepend=-1) != 0)
            levels, who, what = levels[first], who[first], what[first]
            matches[levels, who] = what
            taken[levels, what] = ~self.objects.crowd[what]
        return matches

    def survivors(self) -> np.ndarray:
        """OVDEval's suppression. Of the predictions on an object, whatever their class, the best wins.

        One that loses somewhere and wins nowhere is dropped.
        """
        predictions, objects, ious = self.plain_overlaps
        predictions, objects = predictions[ious > 0.5], objects[ious > 0.5]
        winners = np.full(len(self.objects.classes), len(self.scores))
        np.minimum.at(winners, objects, predictions)
        alive = np.ones(len(self.scores), bool)
        alive[predictions] = False
        alive[winners[objects]] = True
        return alive

    @property
    def groups(self) -> np.ndarray:
        """Equal for predictions of one image and class."""
        return self.images * (self.classes.max(initial=0) + 1) + self.classes


def places_within(groups: np.ndarray) -> np.ndarray:
    """For each item, how many of its group come before it."""
    order = np.argsort(groups, kind="stable")
    ordered, places = groups[order], np.empty(len(groups), np.intp)
    places[order] = np.arange(len(groups)) - np.searchsorted(ordered, ordered)
    return places


def _joined(items: Sequence[Sample] | Sequence[Found], name: str) -> np.ndarray:
    return np.concatenate([getattr(item, name) for item in items])


def _flat_positions(counts: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    owners = np.repeat(np.arange(len(counts)), counts)
    return owners, np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]


def _best_first(
    dataset: Dataset, images: np.ndarray, boxes: np.ndarray, scores: np.ndarray, classes: np.ndarray
) -> np.ndarray:
    """Equal scores go by file name, box and class name, so that ids and the order of rows play no part."""
    scores = np.nan_to_num(scores)
    order = np.argsort(-scores)
    equal = np.flatnonzero(np.diff(scores[order]) == 0)
    if len(places := np.union1d(equal, equal + 1)):
        keys = [(sample.name, sorted(sample.boxes.tolist())) for sample in dataset.samples]
        image_ranks = np.argsort(sorted(range(len(keys)), key=keys.__getitem__))
        name_ranks, tied = np.argsort(np.argsort(dataset.classes)), order[places]
        ties = name_ranks[classes[tied]], *boxes[tied].T[::-1], image_ranks[images[tied]], -scores[tied]
        order[places] = tied[np.lexsort(ties)]
    return order


def _overlaps(
    samples: Sequence[Sample], found: Sequence[Found], masks: bool, positions: np.ndarray
) -> tuple[Overlaps, Overlaps]:
    nothing = np.empty(0, np.intp), np.empty(0, np.intp), np.empty(0)
    with_crowds, plain = [nothing], [nothing]
    first_prediction = first_object = 0
    for sample, one in zip(samples, found, strict=True):
        if len(one) and len(sample.boxes):
            ours = list(one.masks or ()) if masks else with_sizes(one.boxes)
            theirs = encoded_masks(sample) if masks else with_sizes(sample.boxes)
            pairs = []
            # Without a crowd, one measurement serves as both kinds.
            crowds = [sample.crowd, np.zeros_like(sample.crowd)] if sample.crowd.any() else [sample.crowd]
            for crowd in crowds:
                ious = coco_masks.iou(ours, theirs, crowd.astype(np.uint8))
                rows, columns = np.nonzero(ious >= IOUS[0])
                pairs.append(
                    (positions[first_prediction + rows], first_object + columns, ious[rows, columns])
                )
            with_crowds.append(pairs[0])
            plain.append(pairs[-1])
        first_prediction += len(one)
        first_object += len(sample.boxes)
    first, second = (
        Overlaps(*map(np.concatenate, zip(*parts, strict=True))) for parts in (with_crowds, plain)
    )
    return first, second
