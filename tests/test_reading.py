"""From a query's words to its form."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from zoo.errors import QueryError
from zoo.query.form import Relation
from zoo.query.grammar import read
from zoo.query.words import meanings, words

READINGS = {
    "Red car.": "car | colour: red",
    "dark blue leather sofa": "sofa | colour: dark blue | material: leather",
    "old wooden chair": "old chair | material: wooden",
    "black-and-white dog": "dog | colour: black and white",
    "a big, red bus": "bus | size: big | colour: red",
    "green orange": "orange | colour: green",
    "glass bottle": "bottle | material: glass",
    "chair made of wood": "chair | material: made of wood",
    "car that isn't red": "car | colour: not red",
    "non-red car": "car | colour: not red",
    "two dogs": "dogs | count: 2",
    "3 red cups": "cups | count: 3 | colour: red",
    "left red panda": "red panda | position: left",
    "top-left window": "window | position: top left",
    "the second zebra from the right": "zebra | position: second from the right",
    "zebra second from left": "zebra | position: second from left",
    "second largest dog": "dog | position: second largest",
    "car closest to the camera": "car | position: closest to the camera",
    "cow on the left hand side of the picture": "cow | position: on the left hand side of the picture",
    "cup on the top shelf": "cup | relation: on: shelf | position: top",
    "dog to the left of the black cat": "dog | relation: to the left of: cat | colour: black",
    "dog closest to the door": "dog | relation: closest to: door",
    "cup between a fork and a knife": "cup | relation: between: fork | relation: between: knife",
    "person without a helmet": "person | relation: not with: helmet",
    "cyclist with no helmet or gloves": "cyclist | relation: not with: helmet | relation: not with: gloves",
    "animal that is not a dog": "animal | relation: not being: dog",
    "nurse in green": "nurse | relation: in: clothing | colour: green",
    "car in green": "car | colour: in green",
    "tourist holding a camera": "tourist | relation: holding: camera",
    "boy who is not jumping": "boy | description: not jumping",
    "Please show me the cat": "cat",
    "How many red cups are there?": "cups | colour: red",
    "how many cats are there on the sofa": "cats | relation: on: sofa",
    "can you find two cats?": "cats | count: 2",
    "cat, dog or white rabbit": "cat | target: dog | target: rabbit | colour: white",
    "man in a hat and woman in a scarf": "man | relation: in: hat | target: woman | relation: in: scarf",
    "dogs except the one on the left": "dogs | relation: not being the: dogs | position: on the left",
    "girl with red hair": "girl | relation: with: hair | colour: red",
    "cow in a field": "cow | description: in a field",
    "ball that the boy in red is watching": "ball | description: that the boy in red is watching",
}
NAMES = [
    *("hot dog", "orange", "top hat", "left-handed scissors", "no parking sign", "red panda", "red pandas"),
    *("do not enter sign", "wine glass", "wine glass rack", "glass of water", "paper towel", "first aid kit"),
    *(
        "four leaf clover",
        "7 up",
        "St. Bernard",
        "salt, pepper",
        "salt and pepper",
        "show dog",
        "front of the bus",
        "bat_(animal)",
        "orange juice",
    ),
    *("cutting board", "dining table", "tank top", "blue-moon", "red", "one way sign", "third baseman"),
]


@pytest.mark.parametrize(("query", "expected"), READINGS.items())
def test_reading(query, expected):
    assert (
        " | ".join(line.strip() for target in read(query) for line in target.outline())
        == f"target: {expected}"
    )


@pytest.mark.parametrize("name", NAMES)
def test_a_name_is_not_an_instruction(name):
    assert read(name) == []


@pytest.mark.parametrize("query", ["not a giraffe", "no dogs", "without a hat", "anything but a cat"])
def test_a_negation_alone_asks_what_to_look_for(query):
    with pytest.raises(QueryError, match="Say what to look for"):
        read(query)


def test_a_clause_belongs_to_the_thing_that_can_have_it():
    (rider,) = read("man on a red bike wearing a hat")
    assert [relation.others[0].noun for relation in rider.conditions] == ["bike", "hat"]
    (beside,) = read("dog next to the man in a hat on the left")[0].conditions
    assert [condition.words for condition in beside.others[0].conditions] == ["in", "on the left"]


_LISTS = ("articles", "fillers", "negations", "shades", "regions", "extremes", "scenery", "names", "signs")
_TABLES = ("numbers", "ordinals", "colour", "material", "sizes", "directions", "superlatives", "relations")
_GRAMMAR_WORDS = st.one_of(
    *(st.sampled_from(sorted(words(kind))) for kind in _LISTS),
    *(st.sampled_from(sorted(meanings(kind))) for kind in _TABLES),
    st.sampled_from(
        ["and", "or", "but", ",", "of", "without", "from", "the", "one", "man", "hat", "sitting"]
    ),
)
_UNKNOWN = [f"{stem}{ending}" for stem in ("wug", "blick", "dax") for ending in ("", "s", "ing")]
# These give the form its shape, so they are not kept as text.
_STRUCTURAL = {
    *(
        word
        for kind in ("articles", "fillers", "negations")
        for entry in words(kind)
        for word in entry.split()
    ),
    *meanings("numbers"),
    *("and", "or", "but", "without", "on", "in", "inside", "them"),
}


def said(thing):
    for part in thing.family():
        yield part.name
        for condition in part.conditions:
            yield condition.words


@settings(derandomize=True, max_examples=800, deadline=None, database=None)
@given(st.lists(_GRAMMAR_WORDS | st.sampled_from(_UNKNOWN), max_size=9), st.sampled_from(["", "wug", "man"]))
def test_no_word_is_lost(parts, opening):
    query = " ".join([opening, *parts])
    try:
        targets = read(query)
    except QueryError as error:
        assert "what to leave out" in str(error)
        return
    if targets:
        kept = set(re.findall(r"[\w']+", " ".join(text for target in targets for text in said(target))))
        assert set(re.findall(r"[\w']+", query)) - _STRUCTURAL <= kept
        relations = [
            c
            for target in targets
            for thing in target.family()
            for c in thing.conditions
            if isinstance(c, Relation)
        ]
        assert all(relation.others for relation in relations)


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.text(max_size=40), _GRAMMAR_WORDS, st.text(max_size=10))
def test_any_text_can_be_read(before, word, after):
    assert all(target.noun.startswith("wug") for target in read(f"wug {before} {word} {after}")[:1])
