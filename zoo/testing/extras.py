"""Checks of the abilities beyond boxes for phrases."""

import numpy as np

from zoo.boxes import area
from zoo.detector import Detector
from zoo.family import Ability
from zoo.testing.subject import SHAPES, NotApplicable, Subject, photo, require

_CAPTION = "A white cup stands on a red saucer, next to the spoon."
_QUESTION = "What is on the saucer?"


def captions(subject: Subject) -> None:
    found = _detector(subject, Ability.CAPTIONS).ground(photo(SHAPES[0]), _CAPTION, threshold=0, top=20)
    require(len(found), "match_caption() gave no box inside the image.")
    require(found.scores.max() <= 1, "match_caption() must give scores from 0 to 1.")
    require(found.boxes.max() > 3, "match_caption() must give boxes in pixels of the size that it is given.")


def questions(subject: Subject) -> None:
    found = _detector(subject, Ability.QUESTIONS).ask(photo(SHAPES[0]), _QUESTION)
    require(isinstance(found.answer, str) and found.answer, "answer_question() must give its answer as text.")
    require(0 <= (found.answer_score or 0) <= 1, "An answer's score must be from 0 to 1.")


def masks(subject: Subject) -> None:
    detector, image = _detector(subject, Ability.MASKS), photo(SHAPES[0])
    queries = None if subject.fixed else "cup"
    several, one = (detector.predict(image, queries, threshold=0, top=top, masks=True) for top in (4, 1))
    assert several.masks is not None and one.masks is not None
    require(
        np.mean(several.masks[0] != one.masks[0]) < 1e-3,
        "A detection's mask changed with the other rows asked for. Give each row's own, in the order asked.",
    )
    if subject.trained:
        x0, y0, x1, y1 = one.boxes[0].round().astype(int)
        require(
            one.masks[0][y0:y1, x0:x1].sum() > max(one.masks.areas[0] / 2, area(one.boxes)[0] / 100),
            "The best detection's mask lies outside its box. Give (height, width) masks of the whole image.",
        )


def _detector(subject: Subject, ability: Ability) -> Detector:
    if ability not in subject.checkpoint.entry.abilities:
        raise NotApplicable(f"it does not declare {ability}")
    return Detector(subject.model)
