"""Masks from a second model, and for the user's own boxes, on toys whose answers are known."""

import json
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

import toys
import zoo
from support import assert_one_line_error, cli, hub_of, records, serving
from toys import Colours, Filler, Mapmaker, install_toys, painted, toy_weights
from zoo.plugin import Ability, MaskLogits


class Both(Filler, Colours):
    abilities = frozenset({Ability.OPEN_VOCABULARY, Ability.BOX_MASKS})


class Overflowing(Filler):
    def mask_boxes(self, features, text, boxes, phrases, size):
        value = 1 if self.runtime.precision == "float32" else np.nan
        return MaskLogits(lambda rows: np.full((len(rows), 2, 2), value))


@pytest.fixture
def calls(monkeypatch):
    """The steps that the provider takes."""
    taken = []

    def record(name):
        step = getattr(Filler, name)
        monkeypatch.setattr(Filler, name, lambda *arguments: (taken.append(name), step(*arguments))[1])

    record("__init__")
    record("encode_images")
    return taken


@pytest.fixture
def detector(tmp_path, monkeypatch):
    monkeypatch.setenv("ZOO_CONFIG", str(install_toys(tmp_path / "site")["ZOO_CONFIG"]))
    monkeypatch.syspath_prepend(tmp_path / "site")
    return zoo.load("colours")


def test_the_provider_loads_once_and_encodes_only_images_with_finds(detector, calls):
    nothing = detector.predict(painted(), "red", masks=True)
    assert (nothing.masks.shape, nothing.mask_model, calls) == ((0, 200, 400), "filler", [])

    images = [painted(red=(n, 0), blue=(0, 3)) for n in range(4)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda image: detector.segment(image, ["red", "Red", "blue"]), images))
    assert calls == ["__init__", *["encode_images"] * 4]
    assert all(found.masks.bounds.tolist() == found.boxes.tolist() and len(found) == 3 for found in results)
    assert detector.predict(images[0], "blue", masks=True).to_dict()["mask_model"] == "filler"
    assert len(calls) == 5


def test_a_model_that_masks_boxes_serves_itself(tmp_path, calls):
    (found,) = toys.load(Both, tmp_path).predict_many([painted(red=(1, 1))], "red", masks=True)
    assert (found.masks.areas.tolist(), found.mask_model) == ([5000], None)
    assert calls.count("encode_images") == 1


@pytest.mark.parametrize("orientation", range(1, 9))
def test_masks_line_up_with_the_upright_image(detector, tmp_path, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    painted(red=(1, 0)).save(file := BytesIO(), "PNG", exif=exif)
    red = np.asarray(ImageOps.exif_transpose(Image.open(file)))[..., 1] == 0
    own, image = toys.load(Mapmaker, tmp_path / "toy"), file.getvalue()
    for found in (
        detector.predict(image, "red", masks=True),
        detector.mask(image, Image.fromarray(red).getbbox()),
        own.predict(image, "red", masks=True),
        own.segment(image, "red", mode="panoptic"),
    ):
        assert np.count_nonzero(found.masks[0] != red) < 20


def test_masks_for_the_users_boxes(detector):
    image, boxes = painted(red=(1, 0), blue=(3, 3)), [[280, 140, 450, 210], [90, -5, 210, 60]]
    found = detector.mask(image, boxes, ["b", "a"])
    assert found.masks.bounds.tolist() == [[300, 150, 400, 200], [100, 0, 200, 50]]
    assert (found.model, found.labels, found.boxes[1].tolist()) == ("filler", ["b", "a"], [90, 0, 210, 60])
    assert detector.mask(image, boxes).labels == ["object"] * 2 and len(detector.mask(image, []).masks) == 0
    for wrong, labels, message in [
        ([[1, 2, 3]], None, "shape"),
        ([[1, 2, 3, 4], [1]], None, "table of numbers"),
        ([[50, 50, 10, 10]], None, "ends before it starts"),
        ([[0, 0, np.nan, 1]], None, "not finite"),
        (boxes, ["one"], "2 boxes and 1 labels"),
    ]:
        with pytest.raises(zoo.UsageError, match=message):
            detector.mask(image, wrong, labels)


def test_masks_that_overflow_are_made_again_in_float32(tmp_path):
    found = toys.load(Overflowing, tmp_path, precision="bfloat16").mask(painted(), [0, 0, 9, 9])
    assert found.masks.areas.tolist() == [400 * 200]


def test_wrong_providers_and_wrong_uses_of_one(detector, config):
    with pytest.raises(zoo.UsageError, match="finds nothing by itself"):
        zoo.load("filler").predict(painted(), "red")
    config('mask_provider = "primaries"')
    detector = zoo.load("colours")
    assert len(detector.predict(painted(red=(0, 0)), "red")) == 1
    with pytest.raises(zoo.UsageError, match=r"primaries does not handle box masks.*sam2-tiny"):
        detector.predict(painted(), "red", masks=True)


def test_pulling_for_offline_use(tmp_path, config):
    env = install_toys(tmp_path / "site", '[models.remote]\nfamily = "filler"\nrepo = "example/remote"')
    env |= {"ZOO_CONFIG": config('mask_provider = "remote"'), "HF_HUB_CACHE": tmp_path / "hub"}
    painted(red=(0, 0)).save(image := tmp_path / "a.png")
    command = ["predict", image, "red", "-m", "colours", "--masks", "--json"]
    assert_one_line_error(cli(*command, HF_HUB_OFFLINE=1, **env), 1, "zoo pull remote")
    with serving(hub_of({"example/remote": toy_weights(tmp_path / "remote")})) as (url, requests):
        assert "--masks would download" in cli("pull", "colours", HF_ENDPOINT=url, **env).stderr
        assert not requests
        assert "remote is ready" in cli("pull", "colours", "--masks", HF_ENDPOINT=url, **env).stderr
    assert records(cli(*command, HF_HUB_OFFLINE=1, **env))[0]["mask_model"] == "remote"


def test_a_model_that_gives_no_confidence(tmp_path):
    detector = toys.load(Colours, tmp_path, gives_confidence=False)
    found = detector.predict(painted(red=(2, 1)), "red", top=1)
    assert np.isnan(found.scores).all() and found.filter("red").boxes.tolist() == [[200, 50, 300, 100]]
    assert json.loads(found.to_json())["detections"][0]["score"] is None
    scored = toys.load(Colours, tmp_path).predict(painted(red=(2, 1)), "red")
    tags = [np.count_nonzero(np.asarray(one.draw())[:50] != 255) for one in (found, scored)]
    assert tags[0] < 0.7 * tags[1]
    for refused in (
        lambda: detector.predict(painted(), "red", threshold=0.1),
        lambda: found.filter(threshold=0.1),
    ):
        with pytest.raises(zoo.UsageError, match="toy gives no confidence"):
            refused()

    toys.install_plain(tmp_path, "mute", declared="gives_confidence=False")
    painted(red=(0, 0)).save(image := tmp_path / "a.png")
    env = install_toys(tmp_path / "site")
    env["PYTHONPATH"] += f":{tmp_path}"
    text = cli("predict", image, "red", "--top", 1, "-m", "mute", "--weights", tmp_path, **env).stdout
    assert text.splitlines()[-1].split() == ["red", "0", "0", "100", "50"]
