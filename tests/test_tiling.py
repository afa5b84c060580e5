"""Tiles, with a toy that misses what shrinks to a few pixels. test_user_cases.py has the real model's."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import toys
import zoo
from blobs import Blobs, scene
from support import overlap
from zoo.box_masks import Provider
from zoo.plugin import Ability
from zoo.tiling import tiles_for

FULL_HD = (1920, 1080)


class Boxes(Blobs):
    resolution = 400
    abilities = frozenset({Ability.OPEN_VOCABULARY})


class Masking(Blobs):
    resolution = 400


class Doubting(Masking):
    """It believes in a patch only from afar."""

    def find(self, pixels, phrases, size):
        found = super().find(pixels, phrases, size)
        return found if size[0] > 900 else replace(found, scores=found.scores / 10)


@pytest.fixture(scope="module")
def detector(tmp_path_factory):
    return toys.load(Masking, tmp_path_factory.mktemp("toy"), precision="float32")


def find(detector, image, queries="red", **settings):
    found = detector.predict(image, queries, threshold=0.5, **settings)
    return found[np.argsort(found.boxes[:, 0])]


@given(st.integers(1, 9000), st.integers(1, 9000), st.sampled_from([True, None, 300, 1000]))
def test_tiles_lie_in_the_image_and_cover_it(width, height, tile):
    if tiles := tiles_for((width, height), 768, tile):
        boxes = np.array([one.box for one in tiles if one.size == tiles[0].size])
        for axis, length in enumerate((width, height)):
            starts, ends = np.unique(boxes[:, axis]), np.unique(boxes[:, axis + 2])
            assert (starts[0], ends[-1]) == (0, length) and (starts[1:] < ends[:-1]).all()
        assert all(one.left + one.width <= width and one.top + one.height <= height for one in tiles)


def test_no_tile_is_a_sliver_and_only_strips_get_any_unasked():
    assert [tile.size for tile in tiles_for(FULL_HD, 768, True)] == [(739, 600)] * 6
    assert not any(tiles_for(size, 768, None) for size in (FULL_HD, (3000, 1000), (400, 40), (1, 1)))
    assert all(0 < len(tiles_for(size, 768, None)) < 45 for size in ((6000, 332), (1, 50_000)))
    assert not tiles_for((6000, 332), 768, False)


@pytest.mark.parametrize("side", [8, 40, 90, 250, 700])
@pytest.mark.parametrize("raw", [False, True])
def test_a_thing_of_any_size_on_a_seam_gets_one_box(detector, side, raw):
    x, y = tiles_for(FULL_HD, 400, True)[7].box[2:].astype(int).tolist()
    box = [x - side // 2, y - side // 2, x + side // 2, y + side // 2]
    (found,) = find(detector, scene(FULL_HD, red=[box]), tile=True, raw=raw)
    assert overlap(found.box, box) > 0.75


def test_tiles_find_what_the_whole_image_loses(detector):
    boxes = [(0, 0, 7, 7), (900, 500, 907, 507), (1913, 1073, 1920, 1080)]
    image = scene(FULL_HD, red=boxes)
    assert not find(detector, image)
    np.testing.assert_allclose(find(detector, image, tile=True).boxes, boxes, atol=1)
    np.testing.assert_allclose(find(detector, image, tile=300).boxes, boxes, atol=1)


def test_the_finer_view_decides_what_a_small_thing_is(tmp_path):
    detector, image = (
        toys.load(Doubting, tmp_path, precision="float32"),
        scene(FULL_HD, red=[(100, 100, 140, 140)]),
    )
    assert len(find(detector, image)) == 1 and not find(detector, image, tile=True)


def test_a_strip_is_tiled_unless_raw_or_declined(detector):
    strip = scene((8000, 200), red=[(4000, 100, 4008, 108)])
    assert len(find(detector, strip)) == len(find(detector, strip, raw=True, tile=True)) == 1
    assert not find(detector, strip, raw=True) and not find(detector, strip, tile=False)


def test_positions_and_counts_are_of_the_whole_image(detector):
    boxes = [(left, 80, left + 12, 92) for left in (300, 2000, 4100, 7000)]
    strip = scene((8000, 200), red=boxes)
    for query, number in (("leftmost car", 0), ("second car from the right", 2)):
        (found,) = find(detector, strip, query)
        assert overlap(found.box, boxes[number]) > 0.7
    assert len(find(detector, strip, "two cars")) == 2


def test_the_models_own_masks_land_on_their_things(detector):
    image = scene(FULL_HD, red=[(20, 30, 28, 38), (1500, 900, 1530, 910), (500, 100, 1200, 800)])
    found = find(detector, image, tile=True, masks=True)
    assert len(found) == 3 and found.masks.shape == (3, 1080, 1920)
    np.testing.assert_allclose(found.masks.bounds, found.boxes, atol=1)


def test_the_providers_masks_land_on_their_things(tmp_path):
    detector, filler = (
        toys.load(Boxes, tmp_path / "a", precision="float32"),
        toys.load(toys.Filler, tmp_path / "b"),
    )
    detector._provider = Provider(lambda: filler.entry, lambda: filler)
    image = scene(FULL_HD, red=[(20, 30, 28, 38), (1500, 900, 1530, 910), (500, 100, 1200, 800)])
    found = find(detector, image, tile=True, masks=True)
    assert len(found) == 3
    np.testing.assert_allclose(found.masks.bounds, filler.mask(image, found.boxes).masks.bounds, atol=1)


@pytest.mark.parametrize("tile", [0, 5, 0.5, "yes"])
def test_a_wrong_size_is_refused(detector, tile):
    with pytest.raises(zoo.UsageError, match="32 pixels"):
        detector.predict(scene(), "red", tile=tile)


def test_too_many_tiles_and_tiled_questions_are_refused(tmp_path):
    talkative = toys.load(toys.Talkative, tmp_path)
    with pytest.raises(zoo.UsageError, match="limit of 4,096"):
        talkative.predict(scene((2000, 2000)), "red", tile=32)
    with pytest.raises(zoo.UsageError, match="no tiles"):
        talkative.ask(scene(), "What colour?", tile=True)


def test_the_colour_of_what_only_a_tile_finds_is_judged_on_its_own_pixels(tmp_path):
    settings = "judging = { pixels = 5 }"
    detector, speck = toys.load(Boxes, tmp_path, settings, precision="float32"), (2014, 44, 2018, 48)
    image = scene((6000, 100), red=[speck])
    found = detector.predict(image, "red dot", tile=200, threshold=0.5)
    assert any(overlap(box, speck) > 0.5 for box in found.boxes)
    assert not detector.predict(image, "green dot", tile=200, threshold=0.5)
