"""Masks, captions and questions in the core, on a detector whose right answers are known."""

import json
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pycocotools import mask as coco_mask

import toys
import zoo
from support import ROOT, assert_one_line_error, cli, records
from toys import Colours, Talkative, painted
from zoo.masks import Masks
from zoo.plugin import Scoring
from zoo.query.captions import noun_phrases


@pytest.fixture
def detector(tmp_path):
    return toys.load(Talkative, tmp_path / "toy", scoring=Scoring.PER_PHRASE)


@pytest.fixture
def found(detector):
    return detector.predict(painted(red=(1, 0), blue=(3, 2)), ["red", "blue", "Blue"], masks=True)


@given(st.integers(0, 10**6), st.integers(1, 90), st.integers(1, 90), st.sampled_from([0, 0.002, 0.5, 1]))
def test_run_lengths_equal_cocos(seed, width, height, density):
    mask = np.random.default_rng(seed).random((height, width)) < density
    masks = Masks.encode([mask], width, height)
    expected = coco_mask.encode(np.asfortranarray(mask))
    assert masks.to_coco() == [{"size": expected["size"], "counts": expected["counts"].decode()}]
    assert (masks[0] == mask).all() and masks.areas.tolist() == [mask.sum()]


def test_a_large_mask_is_small_and_exact():
    mask = np.zeros((3000, 4000), bool)
    mask[500:2500, 3000:3900] = True
    masks = Masks.encode([mask], 4000, 3000)
    assert masks.runs[0].nbytes < 10_000
    assert masks.to_coco()[0]["counts"] == coco_mask.encode(np.asfortranarray(mask))["counts"].decode()


def test_each_detection_has_its_own_mask(found):
    assert found.labels == ["Blue", "blue", "red"] and found.masks.shape == np.asarray(found.masks).shape
    bounds = [Image.fromarray(mask).getbbox() for mask in found.masks]
    assert bounds == [(300, 100, 400, 125)] * 2 + [(100, 0, 200, 25)]
    assert (found.filter("red").masks[0] == found.masks[2]).all()
    assert np.asarray(found[:0].masks).shape == (0, 200, 400)
    assert coco_mask.toBbox(json.loads(found.to_json())["detections"][2]["mask"]).tolist() == [
        100,
        0,
        100,
        25,
    ]


def test_masks_are_made_only_on_request(detector):
    found = detector.predict(painted(red=(0, 0)), "red")
    assert found.masks is None and "mask" not in found.to_dict()["detections"][0]
    with pytest.raises(zoo.UsageError, match="masks=True"):
        found.cutouts()


def test_cutouts_keep_nothing_outside_the_mask(found):
    triangle = np.tri(200, 400, dtype=bool)
    object.__setattr__(found, "masks", Masks.encode([found.masks[0], triangle, triangle & False], 400, 200))
    block, cut, empty = found.cutouts()
    assert block.getcolors() == [(2500, (0, 0, 255, 255))]
    assert (cut.size, cut.getpixel((150, 10)), cut.getpixel((10, 150))) == ((200, 200), (0,) * 4, (255,) * 4)
    assert empty.getcolors() == [(1, (0, 0, 0, 0))]


def test_masks_are_drawn(found):
    for drawn, scale in ((found.draw(), 1), (found.draw(max_side=200), 2)):
        assert drawn.getpixel((190 // scale, 22 // scale)) != drawn.getpixel((190 // scale, 40 // scale))


def test_grounding(detector):
    image, caption = painted(red=(1, 0), blue=(3, 2)), "A red tile lies near the Blue tile, on something."
    found = detector.ground(image, caption, masks=True)
    assert (found.labels, found.boxes[:, 0].tolist()) == (["A red tile", "the Blue tile"], [100, 300])
    assert found.masks.areas.tolist() == [2500, 2500]
    assert detector.ground(image, caption, phrases="blue tile").labels == ["Blue tile"]
    with pytest.raises(zoo.QueryError, match="'lue' is not in it"):
        detector.ground(image, caption, phrases="lue")
    with pytest.raises(zoo.QueryError, match="name of a thing"):
        detector.ground(image, "it is over there")


def test_a_batch_of_questions(detector):
    detector._engine.batch_size = 2
    results = list(detector.ask_many([painted(lime=(0, 0)), painted(red=(0, 0))], "Which colour?"))
    assert [(found.answer, found.labels) for found in results] == [
        (name, ["Which colour?"]) for name in ("lime", "red")
    ]
    assert results[0][:0].to_dict()["answer"] == "lime"


def test_a_missing_ability_names_the_models_that_have_it(tmp_path):
    detector = toys.load(Colours, tmp_path)
    for call, model in [
        (lambda: detector.segment(painted(), "red", mode="semantic"), "openseed-t"),
        (lambda: detector.ground(painted(), "a cup"), "glip-t"),
        (lambda: detector.ask(painted(), "What?"), "mdetr-r101-gqa"),
    ]:
        with pytest.raises(zoo.UsageError, match=f"toy does not handle .*{model}"):
            call()


def test_the_command_line(tmp_path, config):
    toys.install_plain(tmp_path, "toy", model_class="Talkative")
    for name in ("config.json", "model.safetensors"):
        (tmp_path / name).write_text("{}")
    abilities = json.dumps(sorted(Talkative.abilities))
    config(f'[models.toy]\npath = "."\nthreshold = 0.9\nabilities = {abilities}')
    painted(red=(0, 0)).save(image := tmp_path / "a.png")
    env = {"PYTHONPATH": f"{tmp_path}:{ROOT / 'tests'}", "HF_HUB_OFFLINE": 1}
    (record,) = records(
        cli("predict", image, "--caption", "It is a red tile", "--masks", "--json", "-m", "toy", **env)
    )
    assert [(found["label"], found["mask"]["size"]) for found in record["detections"]] == [
        ("a red tile", [200, 400])
    ]
    assert "answer: red" in cli("ask", image, "Which colour?", "-m", "toy", **env).stdout
    assert_one_line_error(
        cli("ask", image, "What?", "-m", "owlv2-l14", **env), 2, "questions", "mdetr-r101-gqa"
    )


@pytest.mark.parametrize(
    "marked",
    [
        "[A small cup] of [espresso] on [a red saucer], next to [a shiny teaspoon].",
        "[A white cup]. [The red saucer] and [a metal spoon]",
        "[smiling woman] in [an orange spacesuit] next to [a flag]",
        "[A man] riding [a horse] in front of [a tall building]",
        "[Two women] wearing [sunglasses] are holding [a black and white dog]",
        "[A St. Bernard] chases [the child's kite] and eats [a hot-dog]",
        "[Cars] parked in [a large parking lot] on the left",
        "[dogs] run past [a dining table] with [a gold watch] and [soft drinks]",
        "There is [a cat] sleeping on [the bed]",
    ],
)
def test_noun_phrases(marked):
    caption = marked.replace("[", "").replace("]", "")
    assert [caption[start:end] for start, end in noun_phrases(caption)] == [
        part.partition("]")[0] for part in marked.split("[")[1:]
    ]


@given(st.text("abcding s,.'-é1", max_size=60))
def test_phrases_are_whole_words_in_order(caption):
    spans = noun_phrases(caption)
    assert all(first[1] <= second[0] for first, second in pairwise(spans))
    for start, end in spans:
        assert caption[start].isalnum() and not caption[start - 1 : start].isalnum()
        assert not (caption[end - 1].isalnum() and caption[end : end + 1].isalnum())
