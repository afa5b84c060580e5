"""The generator gives the authors' queries, but for one slip of theirs, and drops the ambiguous ones."""

import json

import pytest

from zoo.pseudo.looking import _phrase
from zoo.pseudo.nouns import Role, everyday_nouns, role_of
from zoo.pseudo.queries import Generator, queries_for
from zoo.pseudo.scene import Sighting, objects_in, targets
from zoo.query.grammar import read

AUTHORS_ROLES = {
    "people": Role.PERSON,
    "hat": Role.HEAD,
    "shirt": Role.BODY,
    "pants": Role.LEGS,
    "shoes": Role.FEET,
}


@pytest.fixture(scope="module")
def generation(shared):
    return json.loads((shared / "reference/pseudo-q/generation.json").read_text())


def generated(case, lists):
    def authors_role(noun):
        return next((role for name, role in AUTHORS_ROLES.items() if noun in lists[name]), Role.THING)

    found = [Sighting(**one) for one in case["detections"]]
    described = [Sighting(**one) for one in case.get("attribute_detections", case["detections"])]
    objects = objects_in(found, described, tuple(case["image_size"][::-1]), authors_role)
    return [
        {
            "noun": one.noun,
            "box": one.box,
            "attribute": one.attribute,
            "relations": list(one.relations),
            "clothes": [garment.name for garment in one.clothes],
            "queries": [query.text for query in queries_for(one)],
        }
        for one in targets(objects, case["top_n"])
    ]


def test_the_authors_queries_but_for_their_top_rule(generation):
    """They call a box "top" above a quarter of the picture's width. Here that is a quarter of its height."""
    slips = []
    for case in generation["cases"]:
        for ours, theirs in zip(generated(case, generation["nouns"]), case["objects"], strict=True):
            if ours != theirs:
                slips.append((case["name"], ours["box"]))
                height, width = case["image_size"]
                assert height / 4 < (ours["box"][1] + ours["box"][3]) / 2 < width / 4
                for key in ("relations", "queries"):
                    theirs = theirs | {key: [text for text in theirs[key] if "top" not in text.split()]}
                assert ours == theirs
    assert slips == [("six-of-a-kind", [110, 110, 200, 200])]


def record(*things):
    """Each is an optional attribute, a noun and a box."""
    sightings = []
    for name, box in things:
        attribute, _, noun = name.rpartition(" ")
        sightings.append(Sighting(noun, 0.9, box, attribute or None, 1 if attribute else 0)._asdict())
    return {"width": 800, "height": 400, "sightings": sightings}


def pool(picture, **settings):
    return {(query.text, query.target.box[0]) for query in Generator(**settings).pool(picture)}


def test_top_goes_by_the_height():
    boxes = [(10, 10, 110, 110), (200, 100, 300, 200), (400, 290, 500, 390)]
    found = pool(record(*(("cup", box) for box in boxes)), keep_ambiguous=True)
    assert [left for text, left in found if text == "top cup"] == [10]


def test_queries_that_fit_another_object_are_dropped():
    names = ("red car", "red car", "blue car", "white dog")
    picture = record(*((name, (10 + 200 * n, 100, 150 + 200 * n, 200)) for n, name in enumerate(names)))
    kept, every = pool(picture, objects=4), pool(picture, objects=4, keep_ambiguous=True)
    assert every - kept == {("red car", 10), ("red car", 210)}
    assert {("blue car", 410), ("left red car", 10), ("white dog", 610)} <= kept
    assert ("red car", 10) not in pool(picture, objects=1)  # The other is no target, but is still there.


def test_an_unseen_attribute_may_be_the_same():
    assert ("red car", 10) not in pool(record(("red car", (10, 9, 150, 99)), ("car", (400, 9, 550, 99))))


def test_clothes_tell_people_apart_and_anybody_is_a_person():
    people = ("person", (10, 10, 200, 390)), ("woman", (400, 10, 600, 390))
    worn = ("red shirt", (30, 100, 180, 200)), ("blue shirt", (420, 100, 580, 200))
    texts = {text for text, _ in pool(record(*people, *worn))}
    assert texts == {"person red shirt", "red shirt person", "woman blue shirt", "blue shirt woman"}


def test_the_draw_is_seeded():
    picture = record(*(("cup", (10 + 250 * n, 10 + 90 * n, 150 + 250 * n, 200 + 90 * n)) for n in range(3)))
    first, again, other = ([query.text for query in Generator(seed=seed)(picture)] for seed in (0, 0, 1))
    assert first == again != other and len(set(first)) == 6
    assert len(Generator(queries=99)(picture)) == len(pool(picture))


def test_the_word_lists():
    nouns = ("tennis player", "women", "baseball cap", "jeans", "boots", "t-shirt", "hot dog")
    roles = "person person head legs feet body thing".upper().split()
    assert [role_of(noun).name for noun in nouns] == roles
    for noun in everyday_nouns():  # The zoo must read each as a name, and a colour before it as a colour.
        assert not read(noun)
        for colour in ("black", "red", "white"):
            (thing,) = read(_phrase(colour, noun))
            assert (thing.noun, [one.values for one in thing.conditions]) == (noun, [(colour,)])
