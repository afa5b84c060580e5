"""Checks of the abilities beyond boxes for phrases."""

from zoo.detector import Detector
from zoo.family import Ability
from zoo.testing.subject import SHAPES, NotApplicable, Subject, photo, require

_CAPTION = "A white cup stands on a red saucer, next to the spoon."
_QUESTION = "What is on the saucer?"


def captions(subject: Subject) -> None:
    found = _detector(subject, Ability.CAPTIONS).ground(photo(SHAPES[0]), _CAPTION, threshold=0, top=20)
    require(len(found), "match_caption() gave no box inside the image.")
    require(not (found.scores > 1).any(), "match_caption() must give scores from 0 to 1.")
    require(found.boxes.max() > 3, "match_caption() must give boxes in pixels of the size that it is given.")


def questions(subject: Subject) -> None:
    found = _detector(subject, Ability.QUESTIONS).ask(photo(SHAPES[0]), _QUESTION)
    require(isinstance(found.answer, str) and found.answer, "answer_question() must give its answer as text.")
    require(0 <= (found.answer_score or 0) <= 1, "An answer's score must be from 0 to 1.")


def _detector(subject: Subject, ability: Ability) -> Detector:
    if not subject.can(ability):
        raise NotApplicable(f"it does not declare {ability}")
    return Detector(subject.model)
