"""Real weights on real photos."""

import pytest

import zoo
from coco import average_precision
from zoo.data import read_dataset
from zoo.evaluate.evaluation import evaluate, first
from zoo.evaluate.running import Protocol


@pytest.mark.full
def test_owlvit_on_coco(owl, shared):
    folder = shared / "data/coco_val"
    default = average_precision(owl, folder)
    assert default >= 0.285
    assert default == pytest.approx(
        average_precision(zoo.load("owlvit-b32", precision="float32"), folder), abs=0.005
    )


def test_one_run_gives_the_default_answer_too(owl, shared):
    dataset = first(read_dataset(shared / "data/coco_val"), 3)
    run = evaluate(owl, dataset, Protocol(fresh=True)).run
    for sample, found in zip(dataset.samples, run.found, strict=True):
        answer = owl.predict(sample.path, dataset.classes)
        reported = found[found.scores >= run.threshold]
        assert len(found) > len(answer) > 0
        assert [dataset.classes[number] for number in reported.classes] == answer.labels
        assert reported.boxes == pytest.approx(answer.boxes, abs=0.5)
