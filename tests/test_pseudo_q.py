"""Pseudo-Q equals its authors' code on a stand-in checkpoint, from the image file to the box."""

from functools import lru_cache

import numpy as np
import pytest
import torch
from PIL import Image

import zoo
import zoo.testing
from reference_cases import cases, image_of
from support import assert_one_line_error, cli, imported_by, records
from zoo.catalogue import Catalogue
from zoo.errors import ConfigError
from zoo.plugin import to_numpy
from zoo_pseudo_q.design import Design, Placement
from zoo_pseudo_q.trainer import box_losses

NAME = "pseudo-q"
CASES = {case["name"]: case for case in cases(NAME)}
COFFEE = image_of(CASES["coffee-short"])
LONG = CASES["astronaut-truncated"]["expression"]


def model_for(case):
    return "pseudo-q-referit" if case["template"].startswith("Which") else NAME


@pytest.fixture(scope="module")
def load(published):
    @lru_cache(1)
    def load(name, runtime):
        return zoo.load(name, weights=published(NAME), device="cpu", precision="float32", runtime=runtime)

    yield load
    load.cache_clear()


def assert_box(box, case):
    np.testing.assert_allclose(box, case["box"], rtol=0, atol=case["tolerance"]["box_px"])


def every_case():
    for runtime in ("openvino", "torch"):
        for case in sorted(CASES.values(), key=model_for, reverse=True):
            marks = () if runtime == "torch" else pytest.mark.full
            yield pytest.param(runtime, case, id=f"{runtime}-{case['name']}", marks=marks)


@pytest.mark.parametrize(("runtime", "case"), list(every_case()))
def test_cases(load, runtime, case, caplog):
    detector = load(model_for(case), runtime)
    assert not [text for text in ("did not convert", "unknown") if text in caplog.text]
    found = detector.predict(image_of(case), case["expression"], raw=True)
    assert found.labels == [case["expression"]] and np.isnan(found.scores).all()
    assert_box(found.boxes[0], case)

    model, placement = detector._model, Placement.centred((found.width, found.height), 640)
    assert model.prompter(case["expression"]).tolist() == case["input_ids"]
    assert (list(placement.size[::-1]), list(placement.corner)) == (case["resized_size"], case["offset"])
    features = detector._engine.load(found.source, raw=True, remember=True).features
    outputs = to_numpy(model.run("match", *features, *model.encode_text([case["expression"]]))[0])
    np.testing.assert_allclose(outputs[0], case["output"], rtol=0, atol=case["tolerance"]["output"])
    if expected := case.get("loss"):
        targets = placement.to_outputs(np.array([expected["target_box"]]))
        np.testing.assert_allclose(targets[0], expected["target"], atol=1e-6)
        losses = box_losses(torch.tensor(outputs), torch.tensor(targets))
        assert losses["L1"].item() == pytest.approx(expected["l1"], abs=1e-5)
        assert losses["GIoU"].item() == pytest.approx(expected["giou"], abs=1e-5)


def test_each_expression_gets_one_box_and_no_score(load):
    detector, case = load(NAME, "torch"), CASES["coffee-short"]
    record = detector.predict(COFFEE, ["left cup", "Red Saucer."]).to_dict()
    found = {one["label"]: one for one in record["detections"]}
    assert len(record["detections"]) == 2 and {one["score"] for one in found.values()} == {None}
    assert_box(found["Red Saucer."]["box"], case)
    with pytest.raises(zoo.UsageError, match="no confidence"):
        detector.predict(COFFEE, "cup", threshold=0.3)


def test_a_long_expression_is_refused_and_not_cut(load):
    detector = load(NAME, "torch")
    assert len(detector.predict(COFFEE, "red " * 9 + "cup")) == 1
    for query in ("red " * 10 + "cup", "red " * 9 + "saucer", LONG):
        with pytest.raises(zoo.QueryError, match="limit of 10"):
            detector.predict(COFFEE, query)


def test_a_thin_strip_gets_a_box(load):
    found = load(NAME, "torch").predict(Image.new("RGB", (3000, 1)), "line", raw=True)
    assert len(found) == 1 and np.isfinite(found.boxes).all()


@pytest.mark.parametrize("option", ["size = 300", 'size = "640"', 'template = "find"', "text_layers = 0"])
def test_wrong_options_are_named(config, option):
    config(f"[models.pseudo-q.options]\n{option}")
    with pytest.raises(ConfigError, match=option.split()[0]):
        Design.of(Catalogue()[NAME])


@pytest.mark.full
def test_the_command_line(published):
    options = ["-m", NAME, "--weights", published(NAME), "--precision", "float32", "--json"]
    for case in CASES.values():
        if model_for(case) == NAME:
            (record,) = records(cli("predict", image_of(case), case["expression"], "--raw", *options))
            (found,) = record["detections"]
            assert (found["label"], found["score"]) == (case["expression"], None)
            assert_box(found["box"], case)
    assert_one_line_error(cli("predict", COFFEE, LONG, *options), 2, "limit of 10")
    assert not imported_by("predict", COFFEE, "cup", *options) & {"torch", "transformers"}


@pytest.mark.full
def test_conformance(published):
    outcomes = zoo.testing.check(NAME, weights=published(NAME), trained=False)
    assert {outcomes[name] for name in ("boxes", "limits", "batches", "runtimes")} == {"passed"}
