"""Attributes, order, relations and negation, on scenes whose answer is known, for each way of scoring."""

import numpy as np
import pytest

import toys
from scenes import Classes, Shifting, Skimmer, stage
from zoo.errors import QueryError, UsageError
from zoo.plugin import Limits, Scoring

KINDS = {
    "independent": (Skimmer, Scoring.INDEPENDENT),
    "joint": (Shifting, Scoring.JOINT),
    "per phrase": (Shifting, Scoring.PER_PHRASE),
    "fixed classes": (Classes, Scoring.INDEPENDENT),
}

# Off centre, so that a position cannot be read from the picture's halves.
HERD = [("zebra", (520 + 95 * n, 300, 600 + 95 * n, 400)) for n in range(5)]
CARS = [
    (f"{colour} car", (200 * n, 300, 200 * n + 180, 400))
    for n, colour in enumerate("red blue red white red".split())
]
ROOM = [
    ("table", (300, 300, 700, 550)),
    ("cup", (480, 250, 540, 310)),
    ("cup", (40, 520, 100, 580)),
    ("dog", (420, 440, 580, 570)),
    ("dog", (800, 300, 990, 590)),
    ("dog", (120, 500, 200, 580)),
]
SITE = [
    ("person", (100, 100, 260, 500)),
    ("person", (200, 110, 360, 510)),
    ("person", (700, 100, 860, 500)),
    ("helmet", (150, 90, 215, 140)),
    ("dog", (880, 400, 990, 500)),
]
GEOMETRY = [
    (HERD, "left zebra", [0]),
    (HERD, "the rightmost zebra", [4]),
    (HERD, "second zebra from the right", [3]),
    (HERD, "third zebra from the left", [2]),
    (HERD, "sixth zebra from the left", []),
    (HERD, "zebra in the middle", [2]),
    (HERD, "two zebras on the right", [3, 4]),
    (HERD[:1], "zebra on the right", [0]),
    (HERD[4:], "zebra on the left", []),
    (HERD, "zebra to the left of the second zebra from the left", [0]),
    (CARS, "cars on the right", [2, 3, 4]),
    (ROOM, "cup on the table", [1]),
    (ROOM, "cup that is not on a table", [2]),
    (ROOM, "dog under the table", [3]),
    (ROOM, "dog to the right of the table", [4]),
    (ROOM, "largest dog", [4]),
    (ROOM, "second largest dog", [3]),
    (ROOM, "small dog", [5]),
    (ROOM, "top cup", [1]),
    (ROOM, "dog closest to the bottom cup", [5]),
    (ROOM, "find the table or the largest dog", [0, 4]),
    (ROOM, "cups and cup", [1, 2]),
    (HERD, "zebras except the one on the left", [1, 2, 3, 4]),
    (ROOM, "cup on a car", []),
    (SITE, "person with a helmet", [0]),
    (SITE, "person without a helmet", [1, 2]),
    (SITE, "left person without a helmet", [1]),
    (SITE, "person next to a dog", [2]),
    (SITE, "person between two people", [1]),
    (SITE, "person farthest from the dog", [0]),
    (SITE, "person not wearing a helmet and not near a dog", [1]),
]
ATTRIBUTES = [
    (CARS, "red car", [0, 2, 4]),
    (CARS, "green car", []),
    (CARS, "blue or white car", [1, 3]),
    (CARS, "car that is not red", [1, 3]),
    (CARS, "second red car from the left", [2]),
    (CARS, "red car to the right of the white car", [4]),
    ([("wooden spoon", (0, 0, 90, 90)), ("metal spoon", (200, 0, 290, 90))], "metal spoon", [1]),
    (
        [
            ("man", (0, 0, 200, 500)),
            ("blue coat", (10, 80, 190, 300)),
            ("man", (400, 0, 600, 500)),
            ("red coat", (410, 80, 590, 300)),
        ],
        "man in a blue coat",
        [0],
    ),
]


def load(folder, kind, settings=""):
    model, scoring = KINDS[kind]
    detector = toys.load(model, folder, settings, scoring=scoring)
    object.__setattr__(detector.entry, "threshold", 0.3)
    return detector


@pytest.fixture(params=KINDS)
def detector(request, tmp_path):
    return load(tmp_path, request.param)


@pytest.fixture(params=list(KINDS)[:3])
def reader(request, tmp_path):
    return load(tmp_path, request.param)


def which(found, scene):
    boxes = np.array([box for _, box in scene])
    return sorted(int(np.abs(boxes - box).sum(axis=1).argmin()) for box in found.boxes)


@pytest.mark.parametrize(("scene", "query", "expected"), GEOMETRY, ids=[row[1] for row in GEOMETRY])
def test_geometry(detector, scene, query, expected):
    found = detector.predict(stage(*scene), query.replace("people", "persons"))
    assert which(found, scene) == expected


@pytest.mark.parametrize(("scene", "query", "expected"), ATTRIBUTES, ids=[row[1] for row in ATTRIBUTES])
def test_attributes(reader, scene, query, expected):
    found = reader.predict(stage(*scene), query)
    assert which(found, scene) == expected and set(found.labels) <= {query}


def test_a_count_gives_at_most_that_many(detector):
    assert len(detector.predict(stage(*HERD), "two zebras", threshold=0)) == 2
    assert len(detector.predict(stage(*HERD[:1]), "two zebras")) == 1


def test_raw_judges_nothing(reader):
    assert len(reader.predict(stage(*CARS), "left red car", raw=True, threshold=0.3)) == len(CARS)


def test_a_threshold_only_selects_and_order_changes_nothing(reader):
    image, queries = stage(*CARS), ["car", "red car", "second car from the left", "car that is not blue"]
    everything = reader.predict(image, queries, threshold=0)
    assert list(everything.filter(threshold=0.3)) == list(reader.predict(image, queries[::-1]))
    assert list(everything[:3]) == list(reader.predict(image, queries, threshold=0, top=3))


def test_an_unmeasured_checkpoint_loses_a_box_only_to_a_rival_that_wins_by_far(tmp_path):
    class Unsure(Skimmer):
        def score(self, described, phrase):
            return 0.7 if "blue" in phrase else 0.5

    globals()["Unsure"] = Unsure
    (found,) = toys.load(Unsure, tmp_path).predict(stage(CARS[0]), "red car", threshold=0.3)
    assert found.score == pytest.approx(0.5, abs=0.01)


def test_rivals_share_a_pass_and_leave_the_queries_alone(tmp_path):
    Skimmer.asked.clear()
    load(tmp_path, "joint").predict(stage(*CARS), ["red car", "dog", "green cup"])
    queries, *contests = Skimmer.asked
    assert queries == ("dog", "green cup", "red car")
    assert [{phrase.split()[1] for phrase in asked} for asked in contests] == [{"car"}, {"cup"}]


class Roomy(Skimmer):
    limits = Limits(queries_per_pass=12, rivals_beside_queries=True)


def test_rivals_join_the_queries_where_the_model_allows_it_and_all_fit(tmp_path):
    detector = toys.load(Roomy, tmp_path, scoring=Scoring.JOINT)
    for queries, sizes in ((["red car", "dog"], [12]), (["red car", "dog", "cup"], [3, 11])):
        Skimmer.asked.clear()
        assert which(detector.predict(stage(*CARS), queries, threshold=0.3), CARS) == [0, 2, 4]
        assert list(map(len, Skimmer.asked)) == sizes


def test_a_checkpoint_trained_on_expressions_gets_them_whole(tmp_path):
    Skimmer.asked.clear()
    load(tmp_path, "per phrase", "whole_expressions = true").predict(stage(*CARS), "left red car")
    assert Skimmer.asked == [("left red car",)]


@pytest.mark.parametrize(("query", "words"), [("left red car", "red"), ("dog that is sleeping", "sleeping")])
def test_fixed_classes_refuse_what_needs_text(tmp_path, query, words):
    with pytest.raises(QueryError, match=f"cannot judge '{words}'"):
        load(tmp_path, "fixed classes").predict(stage(*CARS), query)


def test_the_users_own_rivals(reader):
    scene = [("toy car", CARS[0][1]), *CARS[1:3]]
    assert which(reader.predict(stage(*scene), "car", rivals="toy car"), scene) == [1, 2]
    assert which(reader.predict(stage(*scene), "left car", rivals=["toy car"]), scene) == [1]
    assert which(reader.predict(stage(*CARS), "car", rivals=["red car", "dog"]), CARS) == [1, 3]


@pytest.mark.parametrize(
    "settings", [{"rivals": "Car"}, {"rivals": "dog", "raw": True}, {"explain": True, "raw": True}]
)
def test_contradictions_are_refused(reader, settings):
    with pytest.raises(UsageError):
        reader.predict(stage(*CARS), "car", **settings)


def test_an_explanation_accounts_for_each_box(reader):
    image, queries = stage(*CARS), ["red car", "two cars", "car"]
    found = reader.predict(image, queries, explain=True, rivals="white car")
    assert list(found) == list(reader.predict(image, queries, rivals="white car"))
    red, two, plain = found.explanations
    assert red.reading == ("target: car", "  colour: red")
    assert [verdict.kept for verdict in red.verdicts] == [True] * 3 + [False] * 2
    assert "blue fits better" in str(red) and "asks for 2 at most" in str(two)
    assert "'white car', which was ruled out" in str(plain)
    for explanation in found.explanations:
        kept = [verdict.score for verdict in explanation.verdicts if verdict.kept]
        assert kept == found.filter(explanation.query).scores.tolist()
    assert found.to_dict()["explanations"][0]["query"] == "red car"
