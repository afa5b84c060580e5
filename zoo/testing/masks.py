"""Checks of the abilities that give masks: for detections, as maps, and for given boxes."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from PIL import Image

from zoo import samples
from zoo.boxes import area
from zoo.detector import Detector
from zoo.family import Ability, Mode
from zoo.masks import Masks
from zoo.testing.subject import PHRASES, SHAPES, NotApplicable, Subject, photo, require, same_masks


def declared(subject: Subject) -> None:
    checks = {Ability.MASKS: _of_detections, Ability.SEGMENTATION: _maps, Ability.BOX_MASKS: _of_boxes}
    if not (chosen := [check for ability, check in checks.items() if subject.can(ability)]):
        raise NotApplicable("it does not declare masks")
    for check in chosen:
        check(subject)


def _of_detections(subject: Subject) -> None:
    detector, image = Detector(subject.model), photo(SHAPES[0])
    queries = None if subject.fixed else "cup"
    several, one = (detector.predict(image, queries, threshold=0, top=top, masks=True) for top in (4, 1))
    assert several.masks is not None and one.masks is not None
    require(
        same_masks(several.masks[:1], one.masks),
        "A detection's mask changed with the other rows asked for. Give each row's own, in the order asked.",
    )
    if subject.trained:
        require(
            _fill_their_boxes(one.masks, one.boxes),
            "The best detection's mask lies outside its box. Give (height, width) masks of the whole image.",
        )


def _maps(subject: Subject) -> None:
    require(subject.can(Ability.MASKS), "A family that declares segmentation must declare Ability.MASKS too.")
    detector, image = Detector(subject.model), photo(SHAPES[0])
    labels = None if subject.fixed else PHRASES
    require(
        len(detector.segment(image, labels, mode=Mode.SEMANTIC)),
        "The semantic map is empty. Give all the candidates, however low their scores.",
    )
    detector.segment(image, labels, mode=Mode.PANOPTIC)


def _of_boxes(subject: Subject) -> None:
    image, other = photo(SHAPES[0]), photo(SHAPES[1], samples.ASTRONAUT)
    first = subject.mask(image)
    with ThreadPoolExecutor(2) as pool:
        again, _ = pool.map(subject.mask, [image, other])
    require(
        same_masks(first, again),
        "A box's mask changed with another request. Keep nothing about an image or its boxes on the model.",
    )
    if subject.trained:
        # Off the diagonal of a wide image, so that swapped axes or rows show.
        boxes = np.array([[60, 130, 160, 230], [420, 30, 560, 110]])
        canvas = Image.new("RGB", SHAPES[0], "white")
        for colour, box in zip(("red", "blue"), boxes.tolist(), strict=True):
            canvas.paste(colour, box)
        masks = Detector(subject.model).mask(canvas, boxes).masks
        require(
            masks is not None and _fill_their_boxes(masks, boxes),
            "A mask lies outside the box that it was made for. The boxes are [x0, y0, x1, y1] in pixels of "
            "the size given, and the masks' rows are theirs.",
        )


def _fill_their_boxes(masks: Masks, boxes: np.ndarray) -> bool:
    return all(
        mask[y0:y1, x0:x1].sum() > max(mask.sum() / 2, box_area / 100)
        for mask, (x0, y0, x1, y1), box_area in zip(
            masks, boxes.round().astype(int), area(boxes), strict=True
        )
    )
