"""Checks that a family does what it declares."""

import numpy as np
from PIL import Image

from zoo.candidates import Candidates
from zoo.detector import Detector
from zoo.family import Scoring
from zoo.query.classes import ClassNames
from zoo.testing.subject import (
    PHRASES,
    SHAPES,
    ConformanceError,
    NotApplicable,
    Subject,
    photo,
    require,
    same,
)


def abilities(subject: Subject) -> None:
    classes = subject.model.classes
    if subject.fixed:
        require(len(classes), "The family declares fixed classes, so its model must set `classes`.")
        ClassNames(classes, subject.checkpoint.entry)  # Refuses synonyms of no class.
        return
    require(not classes, "The model sets `classes`, so its family must declare Ability.FIXED_CLASSES.")
    first, second = (subject.run(photo(SHAPES[0]), [phrase]) for phrase in PHRASES[:2])
    require(
        not _tell_the_same(subject, first, second),
        "The family declares an open vocabulary, but its scores are the same whatever the phrase.",
    )


def scores(subject: Subject) -> None:
    values = subject.run(photo(SHAPES[0])).scores
    require(
        ((values >= 0) & (values <= 1)).all(),
        "Scores must be from 0 to 1. Apply the sigmoid or softmax to the logits.",
    )


def labels(subject: Subject) -> None:
    detector = Detector(subject.model)
    queries = [name.upper() for name in detector.classes[:3]] or ["St. Bernard", "salt, pepper", "Red Car?"]
    for raw in (False, True):
        try:
            found = detector.predict(photo(SHAPES[0]), queries, threshold=0, raw=raw)
        except IndexError as error:
            raise ConformanceError("raw_selection() must give indices of phrases in its pass.") from error
        require(set(found.labels) <= set(queries), f"The labels {set(found.labels)} are not among {queries}.")


def limits(subject: Subject) -> None:
    """The longest query and the fullest pass that the limits allow are read to the end."""
    model = subject.model
    declared = model.limits
    require(
        model.tokenizer or not (declared.tokens_per_query or declared.tokens_per_pass),
        "The model's limits count tokens, so it must set `tokenizer`.",
    )
    if subject.fixed:
        raise NotApplicable("it reads no text")
    words, queries = declared.tokens_per_query or 100, (declared.tokens_per_pass or 200) // 2
    longest_query = [["red " * (words - 1) + end] for end in ("cup", "dog")]
    fullest_pass = [["red"] * (queries - 1) + [end] for end in ("cup", "dog")]
    advice = "Lower the model's `limits`, so that the core refuses or splits what does not fit."
    for variants in (longest_query, fullest_pass):
        try:
            first, second = (subject.run(photo(SHAPES[2]), phrases) for phrases in variants)
        except (RuntimeError, IndexError, ValueError) as error:
            raise ConformanceError(f"Text within the declared limits failed ({error}). {advice}") from error
        whole = len(subject.phrases(variants[0])) == len(variants[0])
        ignored = whole and _tell_the_same(subject, first, second)
        require(not ignored, f"The end of a long text is ignored. {advice}")


def scoring(subject: Subject) -> None:
    declared = subject.checkpoint.entry.family.scoring
    if subject.fixed:
        require(declared is Scoring.INDEPENDENT, "A family with fixed classes declares Scoring.INDEPENDENT.")
        return
    image = photo(SHAPES[0])
    alone = [subject.run(image, [phrase]) for phrase in PHRASES]
    together = subject.run(image)
    columns = [Candidates(together.boxes, column[:, None]) for column in together.scores.T]
    fixed_boxes = all(
        other.boxes.shape == alone[0].boxes.shape and np.allclose(other.boxes, alone[0].boxes, atol=0.01)
        for other in alone[1:]
    )
    independent = fixed_boxes and all(map(same, alone, columns))
    if declared is Scoring.INDEPENDENT:
        require(
            independent,
            "The family declares Scoring.INDEPENDENT, but its boxes or scores change with the other phrases. "
            "Declare Scoring.JOINT, or Scoring.PER_PHRASE if each phrase needs its own pass.",
        )
    else:
        require(
            not independent,
            f"The family declares Scoring.{declared.name}, but its boxes are fixed and its phrases do not "
            "affect each other. Declare Scoring.INDEPENDENT.",
        )


def presence(subject: Subject) -> None:
    if not subject.trained:
        raise NotApplicable("the weights are not trained")
    detector = Detector(subject.model)
    queries = None if subject.fixed else ["dog"]
    points = bool(detector.predict(Image.new("RGB", (400, 300), "white"), queries))
    if subject.checkpoint.entry.assumes_presence:
        require(
            points or detector.predict(photo(SHAPES[0]), queries),
            "The family declares assumes_presence, but finds nothing when nothing is there. Remove it.",
        )
    else:
        require(
            not points, "It finds things in a blank image. Raise its threshold, or declare assumes_presence."
        )


def _tell_the_same(subject: Subject, first: Candidates, second: Candidates) -> bool:
    """A model that gives no confidence may answer with its boxes alone."""
    same_boxes = subject.checkpoint.entry.family.gives_confidence or np.array_equal(first.boxes, second.boxes)
    return same_boxes and np.array_equal(first.scores, second.scores)
