"""The parts of OpenSeeD that need no weights."""

import numpy as np
import pytest

from zoo_openseed.labels import LabelEmbeddings
from zoo_openseed.sizes import padded, resized


@pytest.mark.parametrize(
    ("size", "expected", "with_padding"),
    [
        ((600, 400), (1200, 800), (1216, 800)),
        ((640, 480), (1067, 800), (1088, 800)),
        ((427, 640), (800, 1199), (800, 1216)),
        ((1920, 1080), (1333, 750), (1344, 768)),
        ((5000, 1), (1333, 1), (1344, 32)),
    ],
)
def test_sizes(size, expected, with_padding):
    assert (resized(size), padded(size)) == (expected, with_padding)


@pytest.fixture
def embedded():
    return []


@pytest.fixture
def embeddings(embedded):
    def embed(label):
        embedded.append(label)
        return np.eye(16, dtype=np.float32)[len(label)]

    return lambda folder: LabelEmbeddings(embed, folder)


def test_each_label_is_embedded_once(embeddings, embedded, tmp_path):
    embeddings(tmp_path)(["cup", "../a/b"])
    assert embeddings(tmp_path)(["café", "../a/b", "cup"]).argmax(axis=1).tolist() == [4, 6, 3]
    assert embedded == ["cup", "../a/b", "café"]


@pytest.mark.parametrize(
    "damage", [lambda _: b"", lambda data: data[:-8], lambda data: data[:-64] + bytes(64), lambda _: b"text"]
)
def test_a_damaged_embedding_is_made_again(embeddings, embedded, tmp_path, damage):
    expected = embeddings(tmp_path)(["cup"])
    (file,) = tmp_path.iterdir()
    file.write_bytes(damage(file.read_bytes()))
    for _ in range(2):
        np.testing.assert_array_equal(embeddings(tmp_path)(["cup"]), expected)
    assert len(embedded) == 2


def test_a_cache_that_cannot_be_written_still_serves(embeddings, embedded, tmp_path):
    (tmp_path / "file").touch()
    kept = embeddings(tmp_path / "file/labels")
    np.testing.assert_array_equal(kept(["cup"]), kept(["cup"]))
    assert embedded == ["cup"]
