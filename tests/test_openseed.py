"""OpenSeeD on stand-in weights, against what its authors' code gave on the same."""

from collections import Counter

import numpy as np
import pytest
import torch
from open_clip import SimpleTokenizer
from PIL import ExifTags, Image, ImageOps
from pycocotools.mask import decode
from torch.nn import functional

import zoo
import zoo.testing
from reference_cases import REFERENCE, assert_matches_case, cases, image_of
from support import cli, imported_by, records
from zoo.catalogue import Catalogue
from zoo.resolving import resolve
from zoo.segmenting import label_sums
from zoo_openseed import sizes, weights
from zoo_openseed.model import OpenSeed

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")

INSTANCES, PANOPTIC, SEMANTIC, BOXES = cases("openseed-t")
PROBE = np.load(REFERENCE / "openseed-t/probe.npz")
COFFEE = Image.open(image_of(INSTANCES))
# It is padded to 1344 x 64, so a pass costs a tenth of a photo's.
STRIP = COFFEE.resize((400, 18))
PREDICTOR = "sem_seg_head.predictor"
POSITIONS = f"{PREDICTOR}.lang_encoder.lang_encoder.positional_embedding"


def load(path, runtime):
    return zoo.load("openseed-t", weights=path, runtime=runtime, device="cpu", precision="float32")


def inputs_of(model, image, labels):
    """The image's features and the labels' embeddings."""
    features = model.encode_images(model.prepare(image.convert("RGB"))[None])
    return features, model.encode_text([model.raw_phrase(label) for label in labels])


def masks_in(detections):
    return [decode(found["mask"]) for found in detections]


def assert_masks_match(masks, expected, case):
    pixels = case["tolerance"]["mask_pixels"]
    for mask, theirs in zip(masks, expected, strict=True):
        assert abs(int(mask.sum()) - theirs["mask_area"]) <= pixels
        grid = functional.adaptive_avg_pool2d(torch.tensor(mask).float()[None], 16)
        assert (
            np.abs(grid.numpy().ravel() - np.ravel(theirs["mask_grid"])).sum() * mask.size / 256 <= 4 * pixels
        )


def assert_instances_match(detections):
    assert len(detections) == 100
    assert_matches_case(detections, INSTANCES)
    assert_masks_match(masks_in(detections[:10]), INSTANCES["detections"], INSTANCES)


def assert_segments_match(detections):
    smallest = PANOPTIC["tolerance"]["min_area"]
    found = zip((one["label"] for one in detections), masks_in(detections), strict=True)
    found = sorted(
        ((label, mask) for label, mask in found if mask.sum() >= smallest), key=lambda one: -int(one[1].sum())
    )
    expected = [segment for segment in PANOPTIC["segments"] if segment["mask_area"] >= smallest]
    assert [label for label, _ in found] == [segment["label"] for segment in expected]
    assert_masks_match([mask for _, mask in found], expected, PANOPTIC)


def assert_shares_match(detections):
    found = dict(zip((one["label"] for one in detections), masks_in(detections), strict=True))
    expected = SEMANTIC["shares"]
    assert_masks_match([found[share["label"]] for share in expected], expected, SEMANTIC)
    assert (sum(found.values()) == 1).all()


def assert_prompted_masks_match(detector):
    boxes, labels = ([prompt[key] for prompt in BOXES["prompts"]] for key in ("box", "label"))
    found = detector.mask(image_of(BOXES), boxes, labels, raw=True)
    assert found.labels == labels
    assert_masks_match(found.masks, BOXES["masks"], BOXES)


@pytest.fixture(scope="module")
def converted(published):
    return load(published("openseed-t"), "openvino")


@pytest.fixture(scope="module")
def reference(published):
    return load(published("openseed-t"), "torch")


@pytest.fixture(params=["converted", pytest.param("reference", marks=pytest.mark.full)])
def openseed(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="module")
def variant(published, tmp_path_factory):
    """With the decoupled variant's two tensors, and 77 text positions of which the first 18 are as before."""
    tensors, seeded = torch.load(published("openseed-t"), mmap=True), torch.Generator().manual_seed(0)
    tensors[POSITIONS] = torch.cat([tensors[POSITIONS], torch.randn(59, 512, generator=seeded)])
    tensors[f"{PREDICTOR}.query_feat.weight"] = torch.randn(100, 256, generator=seeded)
    tensors[f"{PREDICTOR}.query_embed.weight"] = torch.randn(100, 4, generator=seeded)
    torch.save(tensors, path := tmp_path_factory.mktemp("decoupled") / "standin.pth")
    yield path
    path.unlink()


@pytest.fixture
def stages_run(monkeypatch):
    """Counts each stage's runs, and as "mask rows" the masks that were computed."""
    counts, run = Counter(), OpenSeed.run

    def counting(model, stage, *inputs):
        counts.update([stage] + ["mask rows"] * len(inputs[0]) * (stage == "masks"))
        return run(model, stage, *inputs)

    monkeypatch.setattr(OpenSeed, "run", counting)
    return counts


def test_instances(openseed):
    found = openseed.segment(image_of(INSTANCES), INSTANCES["labels"], mode="instance", raw=True)
    assert_instances_match(found.to_dict()["detections"])
    np.testing.assert_allclose(found.scores, PROBE["det_scores"], atol=INSTANCES["tolerance"]["score"])
    without_masks = openseed.predict(image_of(INSTANCES), INSTANCES["labels"], raw=True)
    np.testing.assert_array_equal(without_masks.scores, found.scores)


def test_panoptic(openseed):
    found = openseed.segment(image_of(PANOPTIC), PANOPTIC["things"], stuff=PANOPTIC["stuff"], raw=True)
    assert_segments_match(found.to_dict()["detections"])


def test_masks_for_given_boxes(openseed):
    assert_prompted_masks_match(openseed)


def test_semantic(openseed):
    found = openseed.segment(image_of(SEMANTIC), SEMANTIC["classes"], mode="semantic", raw=True)
    assert_shares_match(found.to_dict()["detections"])


@pytest.mark.full
def test_the_mean_of_each_labels_sum(openseed):
    model, image = openseed._model, Image.open(image_of(SEMANTIC))
    (candidates,) = model.match(*inputs_of(model, image, SEMANTIC["classes"]), [image.size])
    tiles = label_sums(candidates, model.competition, image.size)
    means = sum(sums.sum(axis=(1, 2), dtype=float) for _, sums in tiles) / (image.width * image.height)
    expected = [share["mean_score"] for share in SEMANTIC["shares"]]
    np.testing.assert_allclose(means, expected, rtol=0, atol=SEMANTIC["tolerance"]["mean_score"])


@pytest.mark.full
def test_each_step_matches_the_probe(openseed):
    def check(name, values, tolerance=2e-4):
        np.testing.assert_allclose(np.asarray(values), PROBE[name], rtol=0, atol=tolerance, err_msg=name)

    model = openseed._model
    features, text = inputs_of(model, COFFEE, INSTANCES["labels"])
    detail, *levels = (np.asarray(level[0]) for level in features)
    check("swin_stride4", detail.transpose(2, 0, 1)[::8, ::10, ::10])
    check("level_sizes", [level.shape[:2] for level in levels])
    check("encoder_out", np.concatenate([level.reshape(-1, 256) for level in levels])[::101, ::8])

    (candidates,) = model.match(features, text, [COFFEE.size])
    logits = torch.logit(torch.from_numpy(candidates.scores)).numpy()
    rows = np.abs(PROBE["logits"][:, None] - logits).sum(axis=2).argmin(axis=1)  # Near ties may swap.
    assert len(set(rows)) == 300
    check("logits", logits[rows], 1e-3)
    check("mask_logits", candidates.masks.read(rows[::30])[:, ::10, ::10], 1e-2)

    text = model.encode_text(BOXES["classes"])
    boxes = np.array([prompt["box"] for prompt in BOXES["prompts"]], np.float32)
    refined, masks = model.decode_prompts(features, text, boxes, np.arange(4), COFFEE.size)
    check("prompt_mask_logits", masks.read(np.arange(4))[:, ::10, ::10], 1e-2)
    expected = [mask["refined_box"] for mask in BOXES["masks"]]
    np.testing.assert_allclose(refined, expected, rtol=0, atol=BOXES["tolerance"]["box_px"])


def test_tokens_and_embeddings_match_the_probe(openseed):
    model = openseed._model
    labels = [model.raw_phrase(label) for label in INSTANCES["labels"]]
    for label, theirs in zip(labels, PROBE["input_ids"].tolist(), strict=True):
        padded = [ids + ids[-1:] * (18 - len(ids)) for ids in model.wording.prompts(label)]
        assert sorted(padded) == sorted(theirs)
    np.testing.assert_allclose(model.encode_text(labels), PROBE["text"], rtol=0, atol=1e-5)


@pytest.mark.parametrize("label", ["! Cup", "café-au-lait", "the cat's 42  toys", "{} {0} {x"])
def test_tokens_are_clips(converted, label):
    expected = [49406, *SimpleTokenizer().encode(f"{label}."), 49407]
    assert converted._model.wording.prompts(label)[0] == expected


@pytest.mark.parametrize("label", ["<end_of_text>", "<|endoftext|>"])
def test_a_label_cannot_end_its_prompt(converted, label):
    assert all(ids.count(49407) == 1 for ids in converted._model.wording.prompts(label))


def test_text_that_cannot_be_used_is_refused(converted):
    with pytest.raises(zoo.QueryError, match="limit of 16"):
        converted.predict(STRIP, "red " * 17)
    with pytest.raises(zoo.QueryError, match="leaves nothing"):
        converted.predict(STRIP, "-other-merged", raw=True)


@pytest.mark.parametrize(("tokens", "noted"), [(8, False), (9, True)])
def test_a_label_that_a_template_cuts_gets_a_note(converted, caplog, tokens, noted):
    converted.predict(STRIP, "red " * tokens)
    assert ("cut off the end" in caplog.text) == noted


def test_only_what_is_asked_for_is_computed(converted, stages_run):
    image = STRIP.rotate(180)
    converted.predict(image, ["kettle", "tray"], threshold=0)
    assert stages_run == {"image": 1, "text": 2, "match": 1}
    stages_run.clear()
    assert not converted.predict(image, ["tray", "lid"], threshold=1, masks=True)
    assert stages_run == {"text": 1, "match": 1}
    stages_run.clear()
    converted.predict(image, "lid", threshold=0, top=20, masks=True)
    assert (stages_run["mask_features"], stages_run["mask rows"], stages_run["text"]) == (1, 20, 0)


def test_label_embeddings_outlast_the_model(published, stages_run):
    first, second = (load(published("openseed-t"), "torch")._model.encode_text(["teapot"]) for _ in range(2))
    np.testing.assert_array_equal(first, second)
    assert stages_run == {"text": 1}


@pytest.mark.parametrize("size", [(5000, 1), (3, 130), pytest.param((1, 1), marks=pytest.mark.full)])
def test_thin_images(openseed, size):
    found = openseed.segment(STRIP.resize(size), ["cup", "spoon"], mode="semantic")
    assert found.masks.areas.sum() == size[0] * size[1]


@pytest.mark.full
@pytest.mark.parametrize("orientation", range(2, 9))
def test_masks_are_those_of_the_upright_image(converted, tmp_path, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    STRIP.save(path := tmp_path / "turned.png", exif=exif)
    upright = np.asarray(ImageOps.exif_transpose(Image.open(path)))
    found, expected = (converted.predict(one, "cup", threshold=0, masks=True) for one in (path, upright))
    assert found.masks.areas.any()
    np.testing.assert_array_equal(found.masks, expected.masks)


def test_the_published_layout_loads_without_a_note(published, caplog):
    network = weights.load(resolve(Catalogue(), "openseed-t", published("openseed-t")))
    assert network.match.background is None and not caplog.text


@pytest.mark.parametrize("name", [POSITIONS, f"{PREDICTOR}.query_feat.weight"])
def test_a_tensor_that_tells_the_variant_must_not_be_missing(variant, monkeypatch, name):
    tensors = torch.load(variant, mmap=True)
    del tensors[name]
    monkeypatch.setattr(weights, "read_tensors", lambda _: tensors)
    with pytest.raises(zoo.WeightsError, match=r"does not fit openseed-t: tensor \S+ is missing"):
        weights.load(resolve(Catalogue(), "openseed-t", variant))


def test_the_context_length_is_the_checkpoints(variant):
    detector = load(variant, "torch")
    short, long = detector._model.encode_text(INSTANCES["labels"][1::2])
    np.testing.assert_allclose(short, PROBE["text"][1], rtol=0, atol=1e-5)
    assert np.abs(long - PROBE["text"][3]).max() > 1e-3  # No template cuts it now.
    with pytest.raises(zoo.QueryError, match="limit of 75"):
        detector.predict(STRIP, "red " * 76)


def test_background_queries_serve_maps_and_are_no_instances(variant, caplog):
    detector = load(variant, "torch")
    model = detector._model
    (candidates,) = model.match(*inputs_of(model, STRIP, ["cup"]), [STRIP.size])
    assert candidates.masks.read(np.arange(400)).shape[0] == len(candidates.scores) == 400
    found = detector.predict(STRIP, "cup", threshold=0)
    assert len(found) and np.isin(found.scores, candidates.scores[:300]).all()
    assert not caplog.text


@pytest.mark.full
def test_with_background_queries_both_runtimes_agree(variant, caplog):
    maps, prompted = [], []
    for runtime in ("torch", "openvino"):
        detector = load(variant, runtime)
        maps.append(np.asarray(detector.segment(STRIP, ["cup", "spoon"], mode="semantic").masks))
        prompted.append(np.asarray(detector.mask(STRIP, [[10, 2, 200, 16]], ["cup"]).masks))
    assert "did not convert" not in caplog.text
    assert np.mean(np.not_equal(*maps)) < 1e-3 and np.mean(np.not_equal(*prompted)) < 1e-3


@pytest.mark.full
@pytest.mark.parametrize("source", ["weights", "folder"])
def test_the_command_line(published, tmp_path, source):
    model = ["-m", "openseed-t", "--weights", published("openseed-t")]
    if source == "folder":
        assert cli("convert", *model[1:], "--out", tmp_path / "model").returncode == 0
        model = ["-m", tmp_path / "model"]

    def detections(command, case, *arguments):
        options = [*model, "--raw", "--precision", "float32", "--json"]
        result = cli(
            command, image_of(case), *arguments, *options, HF_HUB_OFFLINE=1, HF_HOME=tmp_path / "hub"
        )
        assert "did not convert" not in result.stderr
        return records(result)[0]["detections"]

    assert_instances_match(detections("predict", INSTANCES, *INSTANCES["labels"], "--masks"))
    stuff = [f"--stuff={label}" for label in PANOPTIC["stuff"]]
    assert_segments_match(detections("segment", PANOPTIC, *PANOPTIC["things"], *stuff, "--mode=panoptic"))
    if source == "folder":
        assert_shares_match(detections("segment", SEMANTIC, *SEMANTIC["classes"], "--mode=semantic"))
        assert_prompted_masks_match(zoo.load(tmp_path / "model", device="cpu", precision="float32"))
        (tmp_path / "model/model.safetensors").unlink()


@pytest.mark.full
def test_a_warm_process_imports_no_torch(converted, published, tmp_path):
    STRIP.save(path := tmp_path / "strip.png")
    options = ["--weights", published("openseed-t"), "--precision", "float32", "--device", "cpu"]
    imported = imported_by("predict", path, "a new label", "--masks", "-m", "openseed-t", *options)
    assert not imported & {"torch", "transformers", "open_clip"}


@pytest.mark.full
def test_conformance(published, monkeypatch):
    monkeypatch.setattr(sizes, "SHORT_SIDE", 200)  # The suite makes some fifty passes.
    zoo.testing.check("openseed-t", weights=published("openseed-t"), trained=False)
