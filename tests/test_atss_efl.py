"""ATSS-EFL on stand-in weights, against what its authors' code gave on the same."""

import json

import cv2
import numpy as np
import pytest
import torch
from PIL import Image

import zoo
import zoo.testing
from reference_cases import REFERENCE, assert_matches_case, cases, image_of
from support import assert_one_line_error, cli, imported_by, records
from zoo.anchors import LAST_PIXEL, move_anchors
from zoo.candidates import Pairs
from zoo.catalogue import Catalogue, Entry
from zoo.nn.swin import pad_to_multiple
from zoo.query.classes import ClassNames
from zoo.resolving import resolve
from zoo_atss_efl import weights
from zoo_atss_efl.decoding import authors_selection, decode
from zoo_atss_efl.design import Design, anchors_of
from zoo_atss_efl.lvis import lvis_classes

NAME = "atss-efl-r50"
CASES = cases(NAME)
PROBE = np.load(REFERENCE / NAME / "probe.npz")
# It is resized to 1333 x 33, so a pass costs a twelfth of a photo's.
STRIP = Image.open(image_of(CASES[0])).resize((400, 10))


def resized_by_opencv(case):
    pixels = np.asarray(Image.open(image_of(case)).convert("RGB"))
    scale = min(800 / min(pixels.shape[:2]), 1333 / max(pixels.shape[:2]))
    return cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_LINEAR)


def assert_matches(record, case):
    assert [record["height"], record["width"]] == case["resized_size"]
    back = np.divide(Image.open(image_of(case)).size * 2, (record["width"], record["height"]) * 2)
    assert_matches_case([{**found, "box": found["box"] * back} for found in record["detections"]], case)
    assert len(record["detections"]) == 300


def network_of(name, path):
    return weights.load(resolve(Catalogue(), name, path)).requires_grad_(False)


@pytest.fixture(scope="module", params=["openvino", pytest.param("torch", marks=pytest.mark.full)])
def atss(request, published):
    return zoo.load(NAME, weights=published(NAME), runtime=request.param, device="cpu", precision="float32")


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_the_authors_cases(atss, case):
    found = atss.predict(resized_by_opencv(case), raw=True)
    assert_matches(found.to_dict(), case)
    if case["name"] == "coffee":  # Their own NMS rounds corners, which may change 3 of the 300.
        ours = np.column_stack([found.boxes, found.scores, [atss.classes.index(x) for x in found.labels]])
        close = np.abs(ours[:, None] - PROBE["detections"]) <= [0.04] * 4 + [1e-4, 0]
        assert close.all(axis=2).any(axis=0).sum() >= 297


@pytest.mark.full
def test_each_step_matches_the_probe(published):
    def check(name, maps, channels):
        step = max(1, maps.shape[3] // 19)
        sampled = maps[0, ::channels, ::step, ::step]
        np.testing.assert_allclose(sampled, PROBE[name], rtol=0, atol=2e-4, err_msg=name)

    network = network_of(NAME, published(NAME))
    maps = network.backbone(
        pad_to_multiple(network.normalize(torch.tensor(resized_by_opencv(CASES[0]))[None]), 64)
    )
    for number, level in enumerate(maps):
        check(f"c{number + 2}", level, 32 * 2**number)
    for number, level in enumerate(network.neck(maps[1:]), start=3):
        check(f"p{number}", level, 32)
        outputs = zip(("cls", "box", "iou"), network.roi_head(level), (401, 1, 1), strict=True)
        for name, values, channels in outputs:
            check(f"{name}_p{number}", values.reshape(1, *level.shape[2:], -1).permute(0, 3, 1, 2), channels)


def test_the_anchors_are_the_authors():
    first = [move_anchors(level[:4], np.zeros((4, 4))) - LAST_PIXEL for level in anchors_of((1216, 832))]
    np.testing.assert_array_equal(first, PROBE["anchors_first"])


def test_a_box_grows_to_a_limit():
    box = move_anchors(np.array([[0.0, 0, 16]]), np.array([[0, 0, 50.0, 0]]))
    np.testing.assert_allclose(box, [[-500, -8, 500, 8]])


@pytest.mark.parametrize("spread", [0.02, 1])
def test_the_raw_selection_equals_sorting_everything(spread):
    """With little spread, most boxes are duplicates."""
    design, random = Design(short_side=128), np.random.default_rng(0)
    rows = [np.arange(len(level)) for level in anchors_of((192, 128))]
    count = sum(map(len, rows))
    deltas = random.normal([0, 0, 1 - spread, 1 - spread], spread, (count, 4)).astype(np.float32)
    scores = random.permutation(count * 30).reshape(count, 30).astype(np.float32) / (count * 30)
    candidates = decode(np.concatenate(rows), deltas, scores, design, (192, 128))

    pairs = candidates.above(0)
    pairs = Pairs(candidates.details.last_pixel_boxes[pairs.rows], pairs.scores, pairs.phrases, pairs.rows)
    level = np.repeat(np.arange(5), list(map(len, rows)))[pairs.rows]
    best = Pairs.join([pairs[level == n].best_first()[: len(rows[n])] for n in range(5)])
    expected = best.without_duplicates(0.5).best_first()[:300]
    np.testing.assert_array_equal(authors_selection(candidates).scores, expected.scores)


@pytest.mark.parametrize("size", [(400, 10), (5000, 1), (3, 130)])
def test_classes_are_asked_for_by_name_or_synonym(atss, size):
    queries = ["Couch", "teddy bears", "car"]
    found = atss.predict(STRIP.resize(size), queries, threshold=0)
    assert set(found.labels) == set(queries)
    assert (found.boxes >= 0).all() and (found.boxes <= np.array(size * 2)).all()


@pytest.mark.parametrize(
    ("query", "names"),
    [
        ("fridge", ["refrigerator"]),
        ("aeroplanes", ["airplane"]),
        ("people", ["person"]),
        ("bat", ["bat_(animal)"]),
        ("octopus", ["octopus_(food)", "octopus_(animal)"]),
        ("monitor", ["monitor_(computer_equipment) computer_monitor"]),
    ],
)
def test_the_names_of_lvis(query, names):
    classes = list(lvis_classes())
    labels = ClassNames(classes, Catalogue()[NAME]).askers([query])
    assert [name for name, chosen in zip(classes, labels, strict=True) if chosen] == names


def test_the_classes_are_in_the_order_of_lvis(shared):
    categories = json.loads((shared / "reference" / NAME / "categories.json").read_text())
    assert list(lvis_classes()) == [category["name"] for category in categories]


@pytest.mark.parametrize("nest", [None, "state_dict"])
def test_the_other_layouts_of_the_authors_load_without_a_note(published, tmp_path, caplog, nest):
    tensors = torch.load(published(NAME), mmap=True)["model"]
    bare = {name.removeprefix("module."): tensor for name, tensor in tensors.items()}
    path = tmp_path / "published.pth"
    torch.save({nest: tensors, "optimizer": {"state": {}}, "epoch": 24} if nest else bare, path)
    assert torch.equal(network_of(NAME, path).neck.p7.bias, bare["neck.p7_conv.bias"])
    assert not caplog.text
    path.unlink()


def test_the_deeper_model_loads_its_own_layout_only(published, tmp_path, caplog):
    with pytest.raises(zoo.WeightsError, match="does not fit atss-efl-r101"):
        network_of("atss-efl-r101", published(NAME))
    tensors = torch.load(published(NAME), mmap=True)["model"]
    for name in [name for name in tensors if ".layer3.5." in name]:
        tensors |= {name.replace(".5.", f".{block}."): tensors[name] for block in range(6, 23)}
    torch.save({"model": tensors}, path := tmp_path / "r101.pth")
    assert len(network_of("atss-efl-r101", path).backbone.layer3) == 23
    assert not caplog.text
    path.unlink()


@pytest.mark.parametrize("options", [{"backbone": "vgg"}, {"width": 50}, {"depth": "2"}, {"classes": "cat"}])
def test_options_that_make_no_network_are_refused(options):
    with pytest.raises(zoo.WeightsError, match=next(iter(options))):
        Design.of(Entry.of("mine", Catalogue()[NAME].family, {"options": options}))


def test_the_recipe_says_that_it_has_no_weights():
    for command in (["pull", "atss-efl-r18"], ["predict", image_of(CASES[0]), "-m", "atss-efl-r18"]):
        assert_one_line_error(cli(*command), 2, "no weights", "zoo train atss-efl-r18")
    assert "zoo train atss-efl-r18" in cli("info", "atss-efl-r18").stdout
    (row,) = (line for line in cli("list").stdout.splitlines() if line.startswith("atss-efl-r18"))
    assert "no weights" in row


@pytest.mark.full
def test_the_command_line_and_a_converted_folder(published, tmp_path):
    Image.fromarray(resized_by_opencv(CASES[1])).save(image := tmp_path / "resized.png")
    assert cli("convert", NAME, "--weights", published(NAME), "--out", tmp_path / "lvis").returncode == 0
    arguments = ["predict", image, "-m", tmp_path / "lvis", "--raw", "--precision", "float32", "--json"]
    assert_matches(*records(result := cli(*arguments)), CASES[1])
    assert "did not convert" not in result.stderr
    assert not {"torch", "transformers"} & imported_by(*arguments)


@pytest.mark.full
def test_conformance(published, config):
    # The published size would take minutes. This one still has more anchors on a level than are kept.
    config(f"[models.{NAME}]\noptions = {{ short_side = 320, long_side = 704 }}")
    assert zoo.testing.check(NAME, weights=published(NAME), trained=False)["runtimes"] == "passed"
