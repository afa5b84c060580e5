"""MDETR equals its authors' code on stand-in checkpoints, from the image file to the results."""

import json
from functools import lru_cache

import numpy as np
import pytest
import torch
from PIL import Image
from pycocotools import mask as coco_masks

import zoo
import zoo.testing
from reference_cases import assert_matches_case, cases, image_of
from support import assert_one_line_error, cli, hub_of, imported_by, records, serving
from test_mdetr_parts import made_up_vocabulary
from zoo.boxes import clip
from zoo_mdetr.answers import ANSWER_COUNTS, VOCABULARY_FILE
from zoo_mdetr.backbones import make_backbone

R101, EB3, GQA, PHRASECUT = "mdetr-r101", "mdetr-eb3", "mdetr-r101-gqa", "mdetr-r101-phrasecut"
RUNTIMES = ["torch", "openvino"]
COFFEE = image_of({"image": "coffee.png"})
CAPTION = "A white cup on the red saucer"

pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation:DeprecationWarning")  # pycocotools


@pytest.fixture(scope="module")
def weights(published):
    """GQA's vocabulary is always beside its weights, so that nothing is downloaded."""
    published(GQA).with_name(VOCABULARY_FILE).write_text(json.dumps(made_up_vocabulary()))
    return published


@pytest.fixture(scope="module")
def load(weights):
    @lru_cache(2)
    def load(name, runtime):
        return zoo.load(name, weights=weights(name), device="cpu", precision="float32", runtime=runtime)

    yield load
    load.cache_clear()


def beside(weights, folder, vocabulary):
    """The same weights with another vocabulary."""
    (folder / VOCABULARY_FILE).write_text(vocabulary)
    (path := folder / "standin.pth").hardlink_to(weights)
    return path


def queries_of(case):
    return case.get("labels") or [case["expression"]]


def raw_options(name, weights, runtime):
    return [
        "-m",
        name,
        "--weights",
        weights,
        "--runtime",
        runtime,
        *"--raw --precision float32 --json".split(),
    ]


def decoded(mask):
    return coco_masks.decode({**mask, "counts": mask["counts"].encode()}).astype(bool)


def assert_same_masks(detections, case):
    masks, allowed = [decoded(found["mask"]) for found in detections], case["tolerance"]["mask_pixels"]
    for mask, expected in zip(masks, case["detections"], strict=True):
        assert np.count_nonzero(mask != decoded(expected["mask"])) <= allowed
    if "union_mask" in case:
        sure = [mask for mask, found in zip(masks, detections, strict=True) if found["score"] > 0.7]
        assert np.count_nonzero(np.any(sure, axis=0) != decoded(case["union_mask"])) <= allowed


def assert_same_reading(model, case):
    """The word pieces that each box points at, and the answer heads: users see neither."""
    image, caption = Image.open(image_of(case)).convert("RGB"), case["caption"]
    pixels = model.prepare(image)
    assert list(pixels.shape[:2]) == case["input_size"]
    (reading,) = model.read(model.encode_images(pixels[None]), model.encode_text([caption]), [image.size])
    offsets, scores = model.tokenizer.encode(caption).offsets, reading.candidates.scores[:, 0]
    boxes, detections = clip(reading.candidates.boxes, image.size), []
    for query, expected in zip(np.argsort(-scores), case["detections"], strict=False):
        tokens = [n for n in range(1, len(offsets) - 1) if reading.pointers[query, n] > 0.1]
        assert (query, tokens) == (expected["query"], expected["tokens"])
        label = " ".join(caption[slice(*offsets[n])] for n in tokens)
        detections.append({"label": label, "score": scores[query], "box": boxes[query]})
    assert_matches_case(detections, case)
    if "answer" in case:
        types, *heads = reading.answers
        for kind, share, head in zip(ANSWER_COUNTS, types, heads, strict=True):
            best = case["top_answers"][kind]
            assert np.argsort(-head)[:3].tolist() == [answer["index"] for answer in best]
            expected = [case["answer_type_probabilities"][kind], *(answer["probability"] for answer in best)]
            found = [share, *np.sort(head)[::-1][:3]]
            np.testing.assert_allclose(found, expected, rtol=0, atol=case["tolerance"]["probability"])


def assert_same_answer(record, case, text):
    assert record["answer"] == text
    assert record["answer_score"] == pytest.approx(case["answer_score"], abs=case["tolerance"]["probability"])
    assert {found["label"] for found in record["detections"]} == {case["caption"]}
    assert_matches_case(record["detections"], case, labels=False)


def every_case():
    """Grouped so that each detector loads once. The usual tier has one case of each kind for each model."""
    usual = {
        R101: ("astronaut-caption", "astronaut-labels"),
        EB3: ("astronaut-expression",),
        GQA: ("astronaut-question",),
        PHRASECUT: ("astronaut-expression",),
    }
    for name, chosen in usual.items():
        for runtime in RUNTIMES:
            for case in cases(name):
                marks = () if case["name"] in chosen else pytest.mark.full
                yield pytest.param(name, runtime, case, id=f"{name}-{runtime}-{case['name']}", marks=marks)


@pytest.mark.parametrize(("name", "runtime", "case"), list(every_case()))
def test_cases(load, name, runtime, case, caplog):
    detector, image = load(name, runtime), image_of(case)
    assert not [text for text in ("did not convert", "unknown") if text in caplog.text]
    if "caption" in case:
        assert_same_reading(detector._model, case)
    if "answer" in case:
        record = detector.ask(image, case["caption"], raw=True).to_dict()
        assert_same_answer(record, case, f"{case['answer_type']} {case['answer_index']}")
    elif "caption" in case:
        found = detector.ground(image, case["caption"], raw=True)
        assert len(found) == 100
        assert all(f" {label} " in f" {case['caption'].replace('.', ' ')} " for label in found.labels)
        assert_matches_case(found.to_dict()["detections"], case, labels=False)
    else:
        found = detector.predict(image, queries_of(case), raw=True, top=10, masks=name == PHRASECUT)
        assert_matches_case(detections := found.to_dict()["detections"], case)
        if name == PHRASECUT:
            assert_same_masks(detections, case)


@pytest.fixture
def stage_calls(load, monkeypatch):
    """The name and first input's length of each stage that the PhraseCut model runs."""
    model, calls = load(PHRASECUT, "openvino")._model, []
    run = model.run

    def counting(stage, *inputs):
        calls.append((stage, len(inputs[0])))
        return run(stage, *inputs)

    monkeypatch.setattr(model, "run", counting)
    return calls


def test_the_backbone_runs_once_and_masks_are_made_only_for_what_is_returned(load, stage_calls):
    detector, image = load(PHRASECUT, "openvino"), Image.open(COFFEE).resize((500, 120))
    assert detector.predict(image, ["cup", "spoon", "table"], raw=True).masks is None
    assert sorted(stage for stage, _ in stage_calls) == ["image", *["match"] * 3, *["text"] * 3]
    stage_calls.clear()
    found = detector.predict(image, "cup", raw=True, top=6, masks=True)
    assert stage_calls == [("match", 1), ("masks", 4), ("masks", 2)]
    assert found.masks[5].shape == (120, 500)


def test_a_caption_keeps_only_the_boxes_about_the_phrases_asked_for(load):
    detector = load(PHRASECUT, "openvino")
    model, image = detector._model, Image.open(COFFEE).resize((500, 120))
    features = model.encode_images(model.prepare(image)[None])

    def kept(*spans):
        return np.count_nonzero(model.match_caption(features, CAPTION, spans, image.size).scores)

    assert 0 < kept((2, 7)) < kept((0, 11), (12, len(CAPTION))) == 100
    raw = detector.ground(image, CAPTION, phrases=["white"], raw=True)
    np.testing.assert_array_equal(raw.scores, detector.predict(image, CAPTION, raw=True).scores)
    masked = detector.ground(image, CAPTION, raw=True, top=1, masks=True)
    expected = detector.predict(image, CAPTION, raw=True, top=1, masks=True)
    np.testing.assert_array_equal(masked.masks[0], expected.masks[0])


def test_a_batch_gives_each_image_its_own_masks(load, monkeypatch):
    detector = load(PHRASECUT, "torch")
    images = [Image.open(COFFEE).crop((0, top, 600, top + 100)) for top in (0, 200)]
    alone = [detector.predict(image, "cup", raw=True, top=2, masks=True) for image in images]
    monkeypatch.setattr(detector._engine, "batch_size", 2)
    for one, other in zip(
        alone, detector.predict_many(images, "cup", raw=True, top=2, masks=True), strict=True
    ):
        np.testing.assert_allclose(one.boxes, other.boxes, atol=0.01)
        assert np.count_nonzero(np.asarray(one.masks) != np.asarray(other.masks)) <= 20


def test_awkward_text_and_images(load):
    detector, strip = load(PHRASECUT, "openvino"), Image.new("RGB", (3000, 1), "red")
    # The first label is cleaned to nothing.
    found = detector.predict(strip, ["(cup)", "a </s> <pad>", "red " * 253 + "cup"], raw=True, masks=True)
    assert (len(found), found.masks[0].shape) == (300, (1, 3000))
    with pytest.raises(zoo.QueryError, match="254"):
        detector.predict(strip, "red " * 254 + "cup")


def test_only_a_question_needs_the_vocabulary(weights, tmp_path):
    options = ["-m", GQA, "--weights", beside(weights(GQA), tmp_path, "{"), "--precision", "float32"]
    Image.open(COFFEE).resize((500, 60)).save(image := tmp_path / "strip.png")
    assert records(cli("predict", image, "cup", "--raw", "--json", *options))[0]["detections"]
    assert_one_line_error(cli("ask", image, "What is it?", *options), 1, VOCABULARY_FILE, "damaged")


@pytest.mark.parametrize(("name", "other"), [(EB3, R101), (GQA, R101), (PHRASECUT, GQA)])
def test_another_checkpoint_is_refused(weights, name, other):
    with pytest.raises(zoo.WeightsError, match=f"does not fit {name}"):
        zoo.load(name, weights=weights(other), runtime="torch", precision="float32")


@pytest.mark.full
@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("name", [R101, EB3, PHRASECUT])
def test_queries_through_the_command_line(weights, name, runtime):
    options = [*raw_options(name, weights(name), runtime), "--top", 10, *["--masks"] * (name == PHRASECUT)]
    for case in cases(name):
        if "caption" not in case:
            (record,) = records(cli("predict", image_of(case), *queries_of(case), *options))
            assert_matches_case(record["detections"], case)
            if name == PHRASECUT:
                assert_same_masks(record["detections"], case)


@pytest.mark.full
@pytest.mark.parametrize("runtime", RUNTIMES)
def test_questions_through_the_command_line(weights, shared, tmp_path, runtime):
    answers = json.loads((shared / "reference" / GQA / "answers.json").read_text())
    tables = {f"answer_{kind}": {text: n for n, text in enumerate(texts)} for kind, texts in answers.items()}
    options = raw_options(GQA, beside(weights(GQA), tmp_path, json.dumps(tables)), runtime)
    for case in cases(GQA):
        (record,) = records(cli("ask", image_of(case), case["caption"], *options))
        assert_same_answer(record, case, case["answer"])


@pytest.mark.full
def test_a_case_matches_again_after_converting(weights, tmp_path):
    assert cli("convert", EB3, "--weights", weights(EB3), "--out", tmp_path / "out").returncode == 0
    case = next(case for case in cases(EB3) if "labels" in case)
    options = "--raw --precision float32 --runtime torch --json".split()
    # The Hub's cache starts empty, so the tokenizer too must come with the model.
    with serving(hub_of({"my-org/mdetr": tmp_path / "out"})) as (url, _):
        for model in (tmp_path / "out", "my-org/mdetr"):
            env = {"HF_ENDPOINT": url, "HF_HUB_CACHE": tmp_path / "hub"}
            (record,) = records(cli("predict", image_of(case), *case["labels"], "-m", model, *options, **env))
            assert_matches_case(record["detections"], case)


@pytest.mark.full
def test_a_later_run_with_masks_imports_no_pytorch(weights):
    command = ["predict", COFFEE, "cup", "--masks", "--top", 1]
    command += raw_options(PHRASECUT, weights(PHRASECUT), "openvino")
    records(cli(*command))
    assert not imported_by(*command) & {"torch", "transformers", "timm"}


@pytest.mark.full
def test_efficientnet_b5_with_masks_agrees_on_both_runtimes(weights, tmp_path, config, caplog):
    """Nobody has reference results for B5, nor for masks on an EfficientNet."""
    torch.manual_seed(0)
    backbone, widths = make_backbone("efficientnet_b5")
    tensors = torch.load(weights(PHRASECUT))["model"]
    tensors = {name: tensor for name, tensor in tensors.items() if ".backbone." not in name}
    tensors |= {f"detr.backbone.0.body.{name}": tensor for name, tensor in backbone.state_dict().items()}
    readers = [*(f"mask_head.adapter{n}.weight" for n in (3, 2, 1)), "detr.input_proj.weight"]
    tensors |= {name: tensors[name][:, :width].clone() for name, width in zip(readers, widths, strict=True)}
    torch.save({"model": tensors}, path := tmp_path / "b5.pth")
    config('[models.mdetr-eb3-phrasecut]\noptions = { backbone = "efficientnet_b5" }')
    image = Image.open(COFFEE).resize((500, 130))
    first, second = (
        zoo.load("mdetr-eb3-phrasecut", weights=path, runtime=runtime, precision="float32").predict(
            image, "cup", raw=True, top=3, masks=True
        )
        for runtime in RUNTIMES
    )
    path.unlink()
    assert "did not convert" not in caplog.text
    np.testing.assert_allclose(first.boxes, second.boxes, atol=0.01)
    assert np.count_nonzero(first.masks[0] != second.masks[0]) <= 20


@pytest.mark.full
@pytest.mark.parametrize(("name", "lacks"), [(GQA, "masks"), (PHRASECUT, "questions")])
def test_conformance(weights, name, lacks):
    outcomes = zoo.testing.check(name, weights=weights(name), trained=False)
    skipped = {check for check, outcome in outcomes.items() if outcome != "passed"}
    assert skipped == {"location", "presence", lacks} | (
        set() if torch.backends.cuda.is_built() else {"cuda"}
    )
