"""The metrics, against the authors' values and pycocotools."""

import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pycocotools import mask as coco_masks

from coco import by_pycocotools, made_up, write_json
from support import ROOT, cli, imported_by, records
from zoo.data import Dataset, Expression, Sample, read_dataset
from zoo.errors import UsageError
from zoo.evaluate import Found, score
from zoo.evaluate.evaluation import Evaluation, margin
from zoo.evaluate.matching import Pool
from zoo.evaluate.referring import Answers
from zoo.evaluate.results import read_results
from zoo.evaluate.running import Protocol, Run

FIXTURES = ROOT / "tests/reference/nms-ap"
STATS = "AP", "AP50", "AP75", "APs", "APm", "APl"
A, B, FAR = [0, 0, 10, 10], [20, 0, 30, 10], [50, 50, 60, 60]


def loaded(folder, truth, results, masks=False):
    dataset = read_dataset(write_json(folder / "truth.json", truth), open_images=False)
    return dataset, read_results(write_json(folder / "results.json", results), dataset, masks=masks)


def one_image(names=("a", "b"), **labels):
    return Dataset(path=ROOT, samples=[Sample(id=1, name="1.jpg", **labels)], classes=names)


@pytest.mark.parametrize("name", ["synthetic", "two-cars", "two-cars-one-right"])
def test_nms_ap_fixtures(name):
    truth, predictions = FIXTURES / name / "gt.json", FIXTURES / name / "predictions.json"
    expected = json.loads((FIXTURES / name / "expected.json").read_bytes())
    (figures,) = records(cli("eval", truth, "--predictions", predictions, "--metric", "nms-ap", "--json"))
    assert list(figures) == ["AP", "AP50", "AP75", "NMS-AP", "precision", "recall", "F1"]
    assert figures["NMS-AP"] == pytest.approx(expected["nms_ap_ids_from_1"], abs=1e-5)
    assert figures["AP"] == pytest.approx(expected["ap_ids_from_1"], abs=1e-5)

    dataset = read_dataset(truth, open_images=False)
    pool = Pool.of(dataset, read_results(predictions, dataset), False)
    rows = json.loads(predictions.read_bytes())
    assert sorted(pool.scores[pool.survivors()]) == sorted(rows[n]["score"] for n in expected["kept"])


def test_lvis_fixture(shared):
    folder = shared / "reference/lvis-eval"
    command = "eval", folder / "lvis_val_100.json", "--predictions", folder / "results.json"
    (figures,) = records(cli(*command, "--json", "--details"))
    expected = {k: v for k, v in json.loads((folder / "expected.json").read_bytes()).items() if "AP" in k}
    assert {name: figures[name] for name in expected} == pytest.approx(expected, abs=1e-5)


def test_scoring_a_file_needs_no_torch():
    folder = FIXTURES / "two-cars"
    imported = imported_by("eval", folder / "gt.json", "--predictions", folder / "predictions.json")
    assert not imported & {"torch", "transformers", "openvino"}


@pytest.mark.parametrize(("seed", "categories", "detections"), [(0, 5, 30), (1, 30, 30), (2, 1, 150)])
def test_box_ap_equals_pycocotools(tmp_path, seed, categories, detections):
    scores = score(*loaded(tmp_path, *made_up(seed, 25, categories, detections=detections, crowds=0.15)))
    theirs = by_pycocotools(tmp_path / "truth.json", tmp_path / "results.json")
    figures = scores.summary() | scores.by_size()
    assert [figures[name] for name in STATS] == pytest.approx(theirs.stats[:6], abs=1e-9)
    curves = theirs.eval["precision"][..., 0, -1]
    present = np.flatnonzero(curves[0, 0] >= 0)
    assert scores.curve() == pytest.approx(curves[0][:, present].mean(axis=1))
    ours = {name: row["AP"] for name, row in scores.per_class().items() if "AP" in row}
    assert ours == pytest.approx({f"class {n}": curves[..., n].mean() for n in present})


def test_mask_ap_equals_pycocotools(tmp_path):
    def triangle(x, y, width, height):
        return [[x, y, x + width, y, x, y + height]]

    truth, results = made_up(3, 12, 4, crowds=0.15)
    for item in truth["annotations"]:
        item["segmentation"] = triangle(*item["bbox"])
    for row in results:
        (mask,) = coco_masks.frPyObjects(triangle(*row.pop("bbox")), 480, 640)
        row["segmentation"] = mask | {"counts": mask["counts"].decode()}
    scores = score(*loaded(tmp_path, truth, results, masks=True), masks=True)
    theirs = by_pycocotools(tmp_path / "truth.json", tmp_path / "results.json", "segm")
    figures = scores.summary() | scores.by_size()
    assert [figures[name] for name in STATS] == pytest.approx(theirs.stats[:6], abs=1e-9)


@settings(max_examples=30)
@given(
    st.integers(0, 10**6),
    st.sampled_from(["coco", "lvis", "nms-ap"]),
    st.sampled_from([int, str, "n{}".format]),
)
def test_ids_and_order_play_no_part(tmp_path_factory, seed, metric, spell):
    folder, random = tmp_path_factory.getbasetemp() / "shuffled", np.random.default_rng(seed)
    truth, results = made_up(seed, 6, 3, detections=120 if seed % 3 else 340, tied=True)
    for image in truth["images"]:
        image |= {"neg_category_ids": [1], "not_exhaustive_category_ids": [image["id"] % 3 + 1]}
    before = score(*loaded(folder, truth, results), metric)

    ids = [spell(n) for n in random.permutation(len(truth["annotations"]) + 7).tolist()]
    for rows in (results, truth["images"], truth["categories"], truth["annotations"]):
        random.shuffle(rows)
        for row in rows:
            row |= {key: ids[value] for key, value in row.items() if key.endswith("id")}
            row |= {key: [ids[n] for n in value] for key, value in row.items() if key.endswith("ids")}
    after = score(*loaded(folder, truth, results), metric)
    assert after.summary(0.5) == pytest.approx(before.summary(0.5), abs=1e-12)


def test_a_weight_is_a_repeated_image(tmp_path):
    dataset, found = loaded(tmp_path, *made_up(4, 8, 3))
    weights = np.array([0, 2, 1, 3, 0, 1, 0, 1])
    chosen = np.repeat(np.arange(8), weights)
    repeated = score(
        replace(dataset, samples=[dataset.samples[n] for n in chosen]), [found[n] for n in chosen], "nms-ap"
    )
    assert score(dataset, found, "nms-ap").summary(0.3, weights) == pytest.approx(repeated.summary(0.3))


def test_the_interval_of_an_accuracy_is_the_binomial_one():
    samples = [Sample(id=n, name=f"{n}.jpg", expressions=(Expression("it", A),)) for n in range(200)]
    found = [Found([A if n % 2 else B], [0.9], [0]) for n in range(200)]
    result = Evaluation.of(Dataset(path=ROOT, samples=samples), Run(found, 0), Protocol())
    assert margin(result.resampled(0)["Acc@0.5"]) == pytest.approx(1.96 * 0.5 / 200**0.5, rel=0.15)


def test_the_answer_at_a_threshold():
    crowd, hard = [100, 100, 200, 200], [300, 0, 310, 10]
    dataset = one_image(
        boxes=[A, B, crowd, hard], classes=[0, 1, 0, 0], crowd=[0, 0, 1, 0], difficult=[0, 0, 0, 1]
    )
    boxes = [FAR, A, A, [110, 110, 120, 120], hard, B]
    scores = score(dataset, [Found(boxes, [0.8, 0.9, 0.7, 0.6, 0.5, 0.2], [0, 0, 0, 0, 0, 1])])
    assert scores.rows.tolist() == [1, 0, 2, 3, 4, 5]
    assert scores.matched.tolist() == [True, False, False, False, False, True]
    assert scores.judged.tolist() == [True, True, True, False, False, True]
    assert scores.at(0.5) == pytest.approx({"precision": 1 / 3, "recall": 1 / 2, "F1": 0.4})
    assert scores.per_class(0.5)["b"] | {"AP": 1} == {
        "objects": 1,
        "AP": 1,
        "AP50": 1,
        "AP75": 1,
        "precision": 0,
        "recall": 0,
        "F1": 0,
    }
    assert scores.missed(0.5)[0].tolist() == [False, True, False, False]
    assert scores.best_threshold() == pytest.approx(0.85)


def test_nothing_found_scores_zero():
    assert set(score(one_image(boxes=[A], classes=[0]), [Found.nothing()], "nms-ap").summary().values()) == {
        0
    }


def test_no_confidence_has_no_ap():
    scores = score(one_image(boxes=[A], classes=[0]), [Found([A], [np.nan], [0])])
    assert scores.at(0)["F1"] == 1
    with pytest.raises(UsageError, match="no confidence"):
        scores.summary()


def test_referring():
    texts = {"right": A, "unsure": A, "wrong": A, "unanswered": B, "absent": None, "absent too": None}
    dataset = one_image((), expressions=tuple(Expression(text, box, "val") for text, box in texts.items()))
    half_of_a = [0, 0, 10, 5]
    found = Found([B, half_of_a, A, B, A, A, A], [0.6, 0.9, 0.1, 0.9, 0.8, 0.9, 0.1], [0, 0, 1, 2, 2, 4, 5])
    answers = Answers(dataset, [found])
    expected = {"Acc@0.5": 2 / 4, "precision": 1 / 3, "recall": 1 / 4, "F1": 2 / 7}
    assert answers.summary(0.5) == pytest.approx(expected)
    assert answers.per_class(0.5)["val"] == pytest.approx({"objects": 4} | expected)
    assert answers.rejections(0.5) == (1, 2)
    assert answers.curve()[[0, 50, 51]] == pytest.approx([0.4, 0.4, 0])
