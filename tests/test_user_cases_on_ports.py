"""The faults of test_user_cases.py that need nothing found, on the ports with open vocabularies."""

import numpy as np
import pytest
from PIL import ExifTags, Image

import zoo
from zoo import samples
from zoo.plugin import Scoring

pytestmark = pytest.mark.full

# Wide, so that the models' resize leaves few pixels.
PHOTO = Image.open(samples.COFFEE).resize((600, 200))
EVERYTHING = {"threshold": 0}


@pytest.fixture(scope="module", params=["glip-t", "mdetr-eb3", "openseed-t", "pseudo-q"])
def port(request, published):
    return zoo.load(request.param, weights=published(request.param), runtime="torch", precision="float32")


def assert_equal(first, second):
    assert len(first) == len(second) > 0
    np.testing.assert_allclose(first.scores, second.scores, atol=1e-5)
    np.testing.assert_allclose(first.boxes, second.boxes, atol=1e-2)


def test_labels_are_the_queries_whatever_their_order_or_spelling(port):
    queries = ["race car", "St. Bernard", "salt, pepper", "giraffe", "Giraffe."]
    found, again = (port.predict(PHOTO, order, **EVERYTHING) for order in (queries, queries[::-1]))
    assert set(found.labels) == set(queries) and found.labels == again.labels
    assert_equal(found, again)
    assert_equal(found.filter("giraffe"), found.filter("Giraffe."))


def test_many_queries_are_all_answered(port):
    """A model that takes a pass for each has no list to overflow."""
    count = (
        3 if port.entry.family.scoring is Scoring.PER_PHRASE else 100 if port.name == "openseed-t" else 300
    )
    queries = [f"box {number}" for number in range(count)]
    found = port.predict(PHOTO, queries, **EVERYTHING)
    assert set(found.labels) == set(queries)
    assert np.isfinite(found.scores).all() == port.entry.family.gives_confidence


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("", "no words"),
        (None, "at least one"),
        ("长颈鹿", "reads English"),
        ("very " * 300, "limit of"),
        ("not a giraffe", "what to look for"),
    ],
)
def test_what_cannot_be_read_is_refused(port, query, words):
    with pytest.raises(zoo.QueryError, match=words):
        port.predict(PHOTO, query)


def test_turned_and_among_other_sizes(port, tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    PHOTO.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "turned.png", exif=exif)
    _, turned = port.predict_many([PHOTO.resize((590, 200)), tmp_path / "turned.png"], "cup", **EVERYTHING)
    assert (turned.width, turned.height) == PHOTO.size
    assert_equal(turned, port.predict(PHOTO, "cup", **EVERYTHING))
