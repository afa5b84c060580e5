"""Models with fixed classes."""

import pytest

import toys
import zoo
from toys import Primaries, painted
from zoo.catalogue import Catalogue, Entry
from zoo.errors import ConfigError
from zoo.query.classes import ClassNames

CLASSES = [
    "person",
    "car",
    "bus",
    "knife",
    "mouse",
    "skis",
    "teddy_bear",
    "bear",
    "glass",
    "glasses",
    "puppy",
]
CLASSES += ["bat_(animal)", "bat_(sports)", "T-shirt", "policeman"]


def select(query):
    entry = Entry.of("toy", Catalogue().families["owl"], {"synonyms": {"car": ["automobile"]}})
    askers = ClassNames(CLASSES, entry).askers([query])
    return [name for name, labels in zip(CLASSES, askers, strict=True) if labels]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        *[(query, ["car"]) for query in ("CAR", "cars", "a car.", "Automobiles")],
        *[(query, ["person"]) for query in ("people", "persons")],
        ("buses", ["bus"]),
        ("knives", ["knife"]),
        ("mice", ["mouse"]),
        ("ski", ["skis"]),
        ("puppies", ["puppy"]),
        ("policemen", ["policeman"]),
        ("Teddy Bears", ["teddy_bear"]),
        ("t shirts", ["T-shirt"]),
        ("glass", ["glass"]),
        ("glasses", ["glasses"]),
        ("bat", ["bat_(animal)", "bat_(sports)"]),
        ("bat (animal)", ["bat_(animal)"]),
    ],
)
def test_a_query_selects_classes(query, expected):
    assert select(query) == expected


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("red car", "knows 'car', but cannot judge 'red'"),
        ("two teddy bears", "knows 'teddy_bear', but cannot judge 'two'"),
        ("not a car", "cannot judge 'not a'"),
        ("persno", "Did you mean 'person'"),
        ("giraffe", "no class 'giraffe'"),
        ("车", "reads English"),
    ],
)
def test_no_word_is_ignored(query, message):
    with pytest.raises(zoo.QueryError, match=message):
        select(query)


@pytest.mark.parametrize("raw", [False, True])
def test_predicting(tmp_path, raw):
    detector = toys.load(Primaries, tmp_path, '[models.toy.synonyms]\nlime = ["green"]')
    image, settings = painted(red=(0, 0), lime=(1, 1), blue=(2, 2)), {"threshold": 0.9, "raw": raw}
    assert detector.predict(image, **settings).labels == ["red", "lime", "blue"]
    found = detector.predict(image, ["Blues", "green"], **settings)
    assert (found.labels, found.boxes[:, 0].tolist()) == (["green", "Blues"], [100, 200])
    assert detector.predict(image, "blue", top=1, **settings).labels == ["blue"]


def test_a_synonym_of_no_class_is_an_error(tmp_path):
    with pytest.raises(ConfigError, match="Did you mean 'blue'"):
        toys.load(Primaries, tmp_path, '[models.toy.synonyms]\nblu = ["navy"]').predict(painted(), "red")
