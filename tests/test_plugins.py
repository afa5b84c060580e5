"""Plugins from outside: bad ones cost only their own models, and the example works as installed."""

import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from transformers import AutoImageProcessor, DetrForObjectDetection

import toys
import zoo
import zoo.testing
from demo_support import predict, running
from peer import assert_same_detections
from support import ROOT, assert_one_line_error, cli, environment, records
from zoo import samples
from zoo.boxes import clip
from zoo.catalogue import Catalogue

EXAMPLE = ROOT / "examples/zoo-detr"

FAULTS = {
    "import": (
        lambda site: toys.install(site, "bad", "import not_installed"),
        "No module named 'not_installed'",
    ),
    "exit": (lambda site: toys.install(site, "bad", "raise SystemExit(3)"), "SystemExit"),
    "no version": (lambda site: toys.install(site, "bad", ""), "ZOO_INTERFACE"),
    "no hook": (lambda site: toys.install(site, "bad", "ZOO_INTERFACE = 1"), "@hookimpl"),
    "too new": (lambda site: toys.install_plain(site, "bad", interface=2), "Upgrade ovd-zoo"),
    "family": (lambda site: toys.install_plain(site, "bad", family="owl"), "family name 'owl'"),
    "model": (lambda site: toys.install_plain(site, "bad", model="owlvit-b32"), "model name 'owlvit-b32'"),
    "catalogue": (lambda site: toys.install_plain(site, "bad", model="a b"), "zoo.toml"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_bad_plugin_costs_only_its_own_models(tmp_path, config, fault):
    install, cause = FAULTS[fault]
    install(tmp_path)
    toys.install_plain(tmp_path, "good")
    config("[models.bad]\nthreshold = 0.5")
    result = cli("list", "--json", PYTHONPATH=tmp_path)
    models = {record["name"]: record for record in records(result)[0]}
    assert "good" in models and "bad" not in models
    assert models["owlvit-b32"]["source"] == "google/owlvit-base-patch32"
    assert result.stderr.startswith("Plugin 'bad' (zoo-bad 1.0)") and cause in result.stderr
    assert_one_line_error(cli("info", "bad", PYTHONPATH=tmp_path), 2, cause)


def test_doctor_names_bad_plugins_and_a_model_that_cannot_be_imported(tmp_path):
    toys.install(tmp_path, "exiting", "raise SystemExit(3)")
    toys.install_plain(tmp_path, "clashing", model="owlvit-b32")
    toys.install_plain(tmp_path, "bad", model_class="not_installed:Model")
    report = cli("doctor", PYTHONPATH=tmp_path)
    causes = "SystemExit", "model name 'owlvit-b32'", "No module named 'not_installed'"
    assert report.returncode == 1 and all(cause in report.stdout for cause in causes)


@pytest.fixture(scope="module")
def site(needs_hub, tmp_path_factory):
    """The example, installed by pip."""
    target = tmp_path_factory.mktemp("site")
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", target, EXAMPLE], check=True
    )
    return target


@pytest.fixture
def installed(site, monkeypatch):
    monkeypatch.syspath_prepend(site)


def test_the_example_on_the_command_line(site):
    assert "detr-resnet-50" in cli("list", PYTHONPATH=site).stdout
    options = "-m", "detr-resnet-50", "--json"
    (record,) = records(cli("predict", samples.COFFEE, "Cups", *options, PYTHONPATH=site))
    assert [detection["label"] for detection in record["detections"]] == ["Cups"]
    assert_one_line_error(cli("predict", samples.COFFEE, "red car", *options, PYTHONPATH=site), 2, "'red'")
    classes = records(cli("info", "detr-resnet-50", "--json", PYTHONPATH=site))[0]["classes"]
    assert len(classes) == 80 and "hat" not in classes


@pytest.mark.full
def test_the_example_with_every_command(site, tmp_path):
    model, photo = ("-m", "detr-resnet-50"), samples.COFFEE
    for command in (
        ("pull", model[1]),
        ("predict", photo, "left cup", "--explain", "--tile", *model),
        ("segment", photo, "cup", *model),
        ("label", photo, "cup", "spoon", "--out", "set", *model),
        ("pseudo", photo, "--out", "expressions", *model),
        ("eval", "set", *model),
        ("convert", model[1], "--out", "folder"),
        ("compare", "set", *model, "-m", "folder/", "--out", "report"),
    ):
        result = cli(*command, cwd=tmp_path, PYTHONPATH=site)
        assert result.returncode == 0, (command, result.stderr)
    assert records(cli("eval", "set", *model, "--json", cwd=tmp_path, PYTHONPATH=site))[0]["AP50"] == 1
    with running(tmp_path / "demo", *model, PYTHONPATH=site) as demo:
        assert predict(demo.client(), photo, ["cup"], model[1])["detections"][0]["label"] == "cup"


def test_the_example_equals_transformers(installed):
    repo, image = "facebook/detr-resnet-50", Image.open(samples.COFFEE)
    network, processor = (
        DetrForObjectDetection.from_pretrained(repo),
        AutoImageProcessor.from_pretrained(repo),
    )
    with torch.no_grad():
        outputs = network(**processor(images=image, return_tensors="pt"))
    (result,) = processor.post_process_object_detection(outputs, threshold=0, target_sizes=[image.size[::-1]])
    labels = [network.config.id2label[number] for number in result["labels"].tolist()]
    found = zoo.load("detr-resnet-50", device="cpu").predict(samples.COFFEE, raw=True)
    assert_same_detections(
        found, (clip(result["boxes"].numpy(), image.size), result["scores"].numpy(), labels)
    )


def test_the_example_passes_its_own_tests(site):
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", EXAMPLE / "tests"]
    result = subprocess.run(command, capture_output=True, text=True, env=environment(PYTHONPATH=site))
    assert result.returncode == 0, result.stdout


@pytest.mark.full
def test_the_staged_example(installed, monkeypatch, caplog):
    simple = zoo.load("detr-resnet-50").predict(samples.COFFEE)
    import zoo_detr

    family = replace(zoo_detr.zoo_families()[0], model="zoo_detr.staged:StagedDetr")
    monkeypatch.setattr(zoo_detr, "zoo_families", zoo_detr.hookimpl(lambda: [family]))
    assert zoo.testing.check("detr-resnet-50", catalogue=Catalogue())["runtimes"] == "passed"
    staged = zoo.load("detr-resnet-50", precision="float32").predict(samples.COFFEE)
    assert staged.labels == simple.labels and "did not convert" not in caplog.text
    np.testing.assert_allclose(staged.boxes, simple.boxes, atol=1)


def test_the_guide_shows_the_example_as_it_is():
    blocks = re.findall(
        r"`examples/zoo-detr/(\S+)`:\n\n```\w+\n(.*?)```", (ROOT / "docs/plugins.md").read_text(), re.S
    )
    assert len(blocks) >= 5
    for name, text in blocks:
        assert text in (EXAMPLE / name).read_text(), name
