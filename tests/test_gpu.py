"""Every family on a real GPU, beside the CPU in float32, on stand-in weights and with no network.

ZOO_TEST_DEVICE=cpu runs the same steps without a GPU, to check the tests themselves.
"""

import os

import pytest
import torch

import standins
import vocabularies
import zoo
from reference import standin
from reference_cases import REFERENCE
from support import STANDINS, overlap
from zoo import hub, samples

DEVICE = os.environ.get("ZOO_TEST_DEVICE", "cuda")
PORTS = sorted(path.parent.name for path in REFERENCE.glob("*/cases.json"))

pytestmark = pytest.mark.skipif(DEVICE == "cuda" and not torch.cuda.is_available(), reason="there is no GPU")


def assert_agrees_with_the_cpu(model, weights=None):
    reference = zoo.load(model, weights=weights, device="cpu", runtime="torch", precision="float32")
    photos, query = [samples.COFFEE, samples.ASTRONAUT], reference.classes[:1] or "cup"
    best = [reference.predict(photo, query, threshold=0, top=1) for photo in photos]
    for precision in ("float32", "auto"):
        detector = zoo.load(model, weights=weights, device=DEVICE, runtime="torch", precision=precision)
        repeats = 5 if DEVICE == "cuda" else 1  # Enough to fill batches.
        results = detector.predict_many(photos * repeats, query, threshold=0)
        for expected, found in zip(best * repeats, results, strict=True):
            assert found.scores[0] == pytest.approx(expected.scores[0], abs=0.03, nan_ok=True)
            best_box = expected.boxes[0]  # A box of a few pixels is held to two of them, as at first use.
            assert any(overlap(box, best_box) > 0.9 or abs(box - best_box).max() <= 2 for box in found.boxes)


@pytest.mark.parametrize("kind", ["owlvit", *STANDINS])
def test_a_transformers_family(kind, tmp_path):
    standins.write(kind, tmp_path, offline=True)
    assert_agrees_with_the_cpu(tmp_path)


@pytest.mark.parametrize("name", PORTS)
def test_a_port(name, tmp_path, monkeypatch):
    def made_up_tokenizer(repo, *_):
        tokenizer = vocabularies.roberta() if "roberta" in repo else vocabularies.bert(True).backend_tokenizer
        tokenizer.save(str(tmp_path / "tokenizer.json"))
        return tmp_path

    monkeypatch.setattr(hub, "obtain", made_up_tokenizer)
    standin.write(REFERENCE / name, weights := tmp_path / "standin.pth")
    try:
        assert_agrees_with_the_cpu(name, weights)
    finally:
        weights.unlink()
