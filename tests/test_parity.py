"""With `raw` in float32, each family equals transformers, from the image file to the boxes."""

import numpy as np
import pytest
import transformers
from packaging.version import Version
from PIL import Image

import zoo
from peer import Peer, assert_same_detections
from standins import CATALOGUE_NAMES
from support import OWL_REPO, STANDINS, cli, records
from zoo import samples

RUNTIMES = ["torch", "openvino"]
LABELS = [["cup"], ["spoon", "Red Car", "fire hydrant", "a man's long woollen overcoat"], ["zebra", "cat"]]


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    """Three aspect ratios, enlarged and reduced, with several lengths of text."""
    folder, cases = tmp_path_factory.mktemp("photos"), []
    for size, labels in zip([(600, 400), (151, 333), (1400, 1390)], LABELS, strict=True):
        Image.open(samples.COFFEE).resize(size).save(path := folder / f"{size[0]}.png")
        cases.append((path, labels))
    return cases


def compare(model, peer, cases, **settings):
    if "grounding-dino" in peer.network.config.model_type and Version(transformers.__version__) < Version(
        "5.27"
    ):
        pytest.skip("older transformers (seen in 5.17) rounds Grounding DINO's text positions to integers")
    detectors = [zoo.load(model, precision="float32", runtime=runtime, **settings) for runtime in RUNTIMES]
    for path, labels in cases:
        expected = peer(path, labels)
        for detector in detectors:
            assert_same_detections(detector.predict(path, labels, raw=True), expected)


def test_owlvit_with_real_weights(needs_hub, cases):
    compare("owlvit-b32", Peer.from_hub(OWL_REPO), cases)


@pytest.mark.parametrize("kind", STANDINS)
def test_small_standins(kind, standin, cases, caplog):
    folder, peer = standin(kind)
    compare(CATALOGUE_NAMES[kind], peer, cases, weights=folder)
    assert "did not convert" not in caplog.text


@pytest.mark.parametrize(
    "kind", ["omdet", *(pytest.param(kind, marks=pytest.mark.full) for kind in STANDINS[1:])]
)
def test_standins_of_the_published_size(kind, standin, cases, caplog):
    folder, peer = standin(kind, small=False)
    compare(CATALOGUE_NAMES[kind], peer, cases[:2], weights=folder)
    assert "did not convert" not in caplog.text


def test_omdet_cuts_its_task_sentence_as_transformers_does(standin):
    folder, peer = standin("omdet")
    compare(folder, peer, [(samples.COFFEE, [f"thing number {n}" for n in range(40, 0, -1)])])


def test_through_the_command_line_with_no_network(standin):
    folder, peer = standin("omdet")
    options = ["-m", "omdet-turbo-tiny", "--weights", folder / "model.safetensors", "--precision", "float32"]
    result = cli("predict", samples.COFFEE, *LABELS[1], "--raw", "--json", *options, HF_HUB_OFFLINE=1)
    detections = records(result)[0]["detections"]
    boxes, scores, labels = peer(samples.COFFEE, LABELS[1])
    assert [detection["label"] for detection in detections[:5]] == labels[:5]
    np.testing.assert_allclose([detection["score"] for detection in detections], scores, atol=1e-4)
    np.testing.assert_allclose([detection["box"] for detection in detections[:5]], boxes[:5], atol=0.05)
