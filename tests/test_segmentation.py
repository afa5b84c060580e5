"""Mask logits, semantic and panoptic maps, label maps and `zoo segment`."""

import json
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torch.nn.functional import interpolate

import toys
import zoo
from support import assert_one_line_error, cli, records
from toys import Mapmaker, install_toys, painted
from zoo import drawing
from zoo.masks import Masks
from zoo.plugin import Candidates, Competition, Limits, MaskLogits
from zoo.segmenting import panoptic, semantic

PADDED, CONTENT = (160, 96), (150, 90)
RULE = Competition(temperature=0.06, threshold=0.5, min_overlap=0.5)


class Decoupled(Mapmaker):
    def detect(self, image, phrases):
        return replace(super().detect(image, phrases), instances=1)


def blobs(count, labels=4, seed=0):
    """Candidates whose masks are noisy discs, and their logits."""
    random = np.random.default_rng(seed)
    y, x = np.mgrid[:24, :40]
    centres = random.uniform(0, (40, 24), (count, 1, 1, 2))
    distances = np.hypot(x - centres[..., 0], y - centres[..., 1])
    logits = (5 - distances + random.normal(size=distances.shape)).astype(np.float32)
    masks = MaskLogits(lambda rows: logits[rows], PADDED, CONTENT, cubic=True)
    return Candidates(np.zeros((count, 4)), random.random((count, labels), np.float32), masks), logits


def resized_at_once(logits, size):
    padded = interpolate(torch.tensor(logits)[None], PADDED[::-1], mode="bilinear")
    return interpolate(padded[..., : CONTENT[1], : CONTENT[0]], size[::-1], mode="bicubic", antialias=True)[0]


@pytest.fixture
def detector(tmp_path):
    return toys.load(Mapmaker, tmp_path / "toy")


@pytest.fixture
def tiles():
    image = painted(red=(0, 0), blue=(3, 2))
    image.paste("red", (200, 0, 300, 50))
    return image


@pytest.mark.parametrize("size", [(701, 433), (150, 90), (61, 37), (900, 1), (1, 1)])
def test_tiles_equal_pytorchs_resize(size):
    candidates, logits = blobs(3)
    plain = MaskLogits(candidates.masks.maps)
    for masks, expected in [
        (candidates.masks, resized_at_once(logits, size)),
        (plain, interpolate(torch.tensor(logits)[None], size[::-1], mode="bilinear")[0]),
    ]:
        whole = np.full(expected.shape, np.nan)
        for (rows, columns), tile in masks.tiles(logits, size):
            whole[:, rows, columns] = tile
        np.testing.assert_allclose(whole, expected, atol=2e-4)
        assert np.count_nonzero(np.array(list(masks(np.arange(3), size))) != (expected > 0).numpy()) <= 1
        means = (expected.sigmoid() * (expected > 0)).sum((1, 2)) / ((expected > 0).sum((1, 2)) + 1e-6)
        np.testing.assert_allclose(masks.certainty(np.array([2, 0, 2]), size), means[[2, 0, 2]], atol=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_the_maps_equal_their_definitions(seed):
    (candidates, logits), size, stuff = blobs(30, seed=seed), (450, 270), {2, 3}
    chances, scores = resized_at_once(logits, size).sigmoid(), torch.tensor(candidates.scores)
    sharp = (scores / RULE.temperature).softmax(1)

    expected = torch.einsum("ql,qhw->lhw", sharp, chances).argmax(0).numpy()
    for exact, allowed in ((True, 1e-4), (False, 0.1)):
        found = semantic(candidates, RULE, size, exact=exact)
        assert np.mean(found.columns[found.owners - 1] != expected) <= allowed

    kept = scores.amax(1) > RULE.threshold
    winners = (sharp.amax(1)[kept, None, None] * chances[kept]).argmax(0)
    segments = {}
    for row, (chance, label) in enumerate(zip(chances[kept], scores.argmax(1)[kept].tolist(), strict=True)):
        own = (winners == row) & (chance >= 0.5)
        if own.any() and (winners == row).sum() >= RULE.min_overlap * (chance >= 0.5).sum():
            key = label, -1 if label in stuff else row
            segments[key] = segments.get(key, 0) + int(own.sum())
    found = panoptic(candidates, RULE, size, stuff)
    actual = sorted(zip(found.columns, np.bincount(found.owners.ravel())[1:], strict=True))
    assert 4 < len(segments) < kept.sum()
    np.testing.assert_allclose(actual, sorted((label, area) for (label, _), area in segments.items()), atol=2)


def test_memory_does_not_grow_with_the_number_of_masks():
    (candidates, _), size = blobs(40), (2000, 1500)
    tracemalloc.start()
    try:
        Masks.encode(candidates.masks(np.arange(20), size), *size)
        panoptic(candidates, RULE, size, ())
        semantic(candidates, RULE, size, exact=False)
        assert tracemalloc.get_traced_memory()[1] < 12 * size[0] * size[1]
    finally:
        tracemalloc.stop()


@given(st.integers(0, 10**6), st.integers(1, 12), st.integers(1, 12), st.sampled_from([0, 0.05, 0.3, 1]))
def test_bounds(seed, width, height, density):
    mask = np.random.default_rng(seed).random((height, width)) < density
    expected = Image.fromarray(mask).getbbox() or (0, 0, 0, 0)
    assert Masks.encode([mask], width, height).bounds.tolist() == [list(expected)]


def test_the_three_modes(detector, tiles):
    found = detector.segment(tiles, ["red", "blue"], stuff="white")
    assert (found.mode, found.counts()) == ("panoptic", {"red": 2, "blue": 1, "white": 1})
    assert found.filter("blue").boxes.tolist() == [[300, 100, 400, 150]]
    assert np.asarray(found.masks).sum(axis=0).max() == 1
    assert [one["label"] for one in found.to_dict()["detections"] if one.get("stuff")] == ["white"]

    found = detector.segment(tiles, ["red", "blue", "lime"], stuff="white", mode="semantic")
    assert found.counts() == {"red": 1, "blue": 1, "white": 1} and found.masks.areas.sum() == 400 * 200
    assert found.label_map()[[25, 25, 125, 175], [50, 250, 350, 50]].tolist() == [1, 1, 2, 4]
    assert (np.diff(found.scores) <= 0).all() and 0.5 < found.scores[-1] <= 1

    found = detector.segment(tiles, "red", stuff="white", mode="instance", top=2)
    assert found.labels == ["red", "red"] and found.masks.bounds.tolist() == found.boxes.tolist()
    assert detector.segment(tiles, "red").mode == "instance"


def test_threshold_top_and_nothing_found(detector, tiles):
    assert len(detector.segment(tiles, "red", stuff="white", top=1)) == 1
    assert detector.segment(tiles, "tomato", stuff="white", threshold=0.9).labels == ["white"]
    (nothing,) = detector.segment_many([painted()], "black", mode="panoptic")
    assert nothing.boxes.shape == (0, 4) and not nothing.label_map().any()
    assert nothing.draw().size == (400, 200)


def test_background_candidates_serve_only_the_maps(tmp_path, tiles):
    detector = toys.load(Decoupled, tmp_path)
    assert len(detector.segment(tiles, "red")) == 1
    assert len(detector.segment(tiles, "red", mode="panoptic")) == 2


def test_wrong_requests(detector, tiles, monkeypatch):
    monkeypatch.setattr(Mapmaker, "limits", Limits(queries_per_pass=2))
    monkeypatch.setattr(Mapmaker, "raw_phrase", lambda _, query: query.lower())
    for arguments, message in [
        ({"things": "red", "stuff": "red"}, "both as a thing and as stuff"),
        ({"things": "red", "mode": "all"}, "Unknown mode"),
        ({"stuff": "red", "mode": "instance"}, "only stuff"),
        ({"mode": "semantic"}, "at least one query"),
        ({"things": ["red", "blue"], "stuff": "white"}, "3 labels at once"),
        ({"things": "red", "stuff": "Red"}, "as one label"),
    ]:
        with pytest.raises(zoo.UsageError, match=message):
            detector.segment(tiles, **arguments)
    with pytest.raises(zoo.UsageError, match="needs masks"):
        detector.predict(tiles, "red").label_map()


def test_a_label_map_holds_numbers_colours_and_a_legend(detector, tiles, tmp_path):
    found = detector.segment(tiles, ["red", "blue"], stuff="white")
    found.save_label_map(tmp_path / "map.png")
    image, legend = Image.open(tmp_path / "map.png"), json.loads((tmp_path / "map.legend.json").read_bytes())
    for segment, mask, label in zip(legend["segments"], found.masks, found.labels, strict=True):
        assert segment["label"] == label and (mask == (np.asarray(image) == segment["value"])).all()
        assert "#" + np.asarray(image.convert("RGB"))[mask][0].tobytes().hex() == segment["colour"]
    assert len({segment["colour"] for segment in legend["segments"]}) == 4

    many = found[[0] * 299 + [1]]
    many.save_label_map(tmp_path / "many.png")
    assert np.unique(Image.open(tmp_path / "many.png")).tolist() == [0, 1, 300]
    with pytest.raises(zoo.UsageError, match=r"Only \.png"):
        found.save_label_map(tmp_path / "map.jpg")


def test_accents_are_drawn_where_the_system_has_a_font(detector, tiles, monkeypatch):
    def drawn(label):
        return replace(detector.predict(tiles, "blue"), labels=[label]).draw().tobytes()

    if drawing._system_font():
        assert drawn("café") != drawn("cafè")
    monkeypatch.setattr(drawing, "_system_font", lambda: None)
    assert drawn("café") == drawn("cafe")


def test_the_command_line(tmp_path, tiles):
    env = install_toys(tmp_path / "site") | {"HF_HUB_OFFLINE": 1, "cwd": tmp_path}
    tiles.save(tmp_path / "a.png")
    command = ["segment", "a.png", "red", "--stuff", "white", "-m", "mapmaker"]
    (record,) = records(cli(*command, "--json", "--save", "drawn.jpg", "--map", "maps/", **env))
    assert sorted(one["label"] for one in record["detections"]) == ["red", "red", "white"]
    assert {path.name for path in (tmp_path / "maps").iterdir()} == {"a.png", "a.legend.json"}
    assert "with masks by filler" in cli("segment", "a.png", "red", "-m", "colours", **env).stdout
    for more, words in [
        (["--map", "a.png"], ["--map would overwrite the source"]),
        (["--map", "map.jpg"], ["Only .png"]),
        (["--map", "out/", "--save", "out/"], ["both write"]),
        (["-m", "owlv2-l14"], ["does not handle segmentation", "mapmaker"]),
    ]:
        assert_one_line_error(cli(*command, *more, **env), 2, *words)
