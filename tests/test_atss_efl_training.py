"""Training ATSS-EFL, briefly and on small images, from the real ImageNet backbone."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file, save_file

import zoo
import zoo.testing
from support import cli, environment, imported_by, records
from training_support import COLOURS, write_squares
from zoo.catalogue import Catalogue
from zoo.data import read_dataset
from zoo.exporting import export, exported_files
from zoo.resolving import resolve
from zoo.testing.devices import _FakeRuntime, _pretending
from zoo.train import train
from zoo_atss_efl.augmenting import augment
from zoo_atss_efl.design import Design
from zoo_atss_efl.recipes import RECIPES
from zoo_atss_efl.trainer import AtssTrainer

LIGHT = "atss-efl-r18"
STORED = Path(__file__).with_name("stored") / "training-format-1"
BRIEF = {"size": 96, "validations": 1}
STATISTICS = [f"post_process.cls_loss.{name}" for name in ("pos_grad", "neg_grad", "pos_neg")]
# The processes meet through a file, and then talk on loopback.
ONE_OF_TWO = """
import json, os, sys, torch.distributed, zoo.train
torch.distributed.init_process_group("gloo", sys.argv[1], rank=int(os.environ["RANK"]), world_size=2)
zoo.train.train(**json.loads(sys.argv[2]))
"""

pytestmark = pytest.mark.usefixtures("needs_hub")


@pytest.fixture(scope="module")
def squares(tmp_path_factory):
    return write_squares(tmp_path_factory.mktemp("squares"), [(160, 120), (120, 100), (100, 140)] * 14)


@pytest.fixture(scope="module")
def trained(squares):
    out = squares.parent / "model"
    result = cli(
        "train", LIGHT, squares, "--out", out, "--steps", 120, "--set", "size=96", "--set=validations=1"
    )
    assert result.returncode == 0, result.stderr
    assert all(word in result.stdout for word in ("red", "blue", "common", "AP50", "threshold"))
    return out


def test_it_learns_and_its_threshold_is_fitted(trained, tmp_path):
    record = json.loads((trained / "training.json").read_text())
    assert record["figures"]["AP50"] > 0.8 and record["groups"]["common"]["classes"] == 2
    detector = zoo.load(trained, runtime="torch", precision="float32")
    assert detector.entry.threshold == pytest.approx(record["threshold"], abs=1e-6)
    assert detector.classes == tuple(COLOURS)

    unseen = write_squares(tmp_path, [(640, 480)] * 10, seed=1)
    options = ["--runtime", "torch", "--precision", "float32"]
    (figures,) = records(cli("eval", unseen, "-m", trained, "--json", *options))
    assert figures["AP50"] > 0.8 and figures["F1"] > 0.7


def test_training_goes_on_from_a_trained_model_by_class_name(trained, tmp_path):
    data = write_squares(tmp_path, [(160, 120)] * 6, colours={"green": (30, 200, 30), "red": COLOURS["red"]})
    record = train(trained, data, tmp_path / "out", settings={"steps": 1, "learning_rate": 1e-9})
    assert record["classes"]["red"]["AP50"] > 0.8
    old, new = (load_file(path / "model.safetensors") for path in (trained, tmp_path / "out"))
    torch.testing.assert_close(*(one["neck.p3_conv.weight"] for one in (old, new)))
    name = "roi_head.cls_subnet_pred.weight"
    torch.testing.assert_close(new[name][1::2], old[name][0::2])


def test_two_processes_give_the_loss_statistics_of_one(squares, tmp_path):
    # With SGD, rounding stays small. Adam would blow up that of gradients near 0.
    settings = BRIEF | {"steps": 4, "optimizer": "sgd"}
    run = {
        "model": LIGHT,
        "dataset": str(squares),
        "settings": settings,
        "device": "cpu",
        "precision": "float32",
    }
    arguments = [(tmp_path / "meeting").as_uri(), json.dumps(run | {"out": str(tmp_path / "two")})]
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    shared = {"WORLD_SIZE": 2, "LOCAL_WORLD_SIZE": 2, "GLOO_SOCKET_IFNAME": loopback, "OMP_NUM_THREADS": 1}
    processes = [
        subprocess.Popen(
            [sys.executable, "-c", ONE_OF_TWO, *arguments],
            env=environment(RANK=rank, LOCAL_RANK=rank, **shared),
        )
        for rank in range(2)
    ]
    try:
        one = train(**run, out=tmp_path / "one")
        assert [process.wait(300) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
    two = json.loads((tmp_path / "two/training.json").read_text())
    assert two["losses"] == [pytest.approx(losses, rel=1e-5) for losses in one["losses"]]
    assert two["images"] == one["images"]
    first, second = (load_file(tmp_path / name / "model.safetensors") for name in ("one", "two"))
    assert all((first[name] > 0).all() for name in STATISTICS)
    torch.testing.assert_close(
        *({name: each[name] for name in STATISTICS} for each in (first, second)), rtol=1e-5, atol=0
    )
    torch.testing.assert_close(first, second)


def test_a_stopped_run_ends_as_an_unbroken_one(squares, tmp_path, monkeypatch, caplog):
    settings, steps = BRIEF | {"steps": 6, "validations": 2}, iter(range(4))

    def stop_in_step_five(trainer, after_step=AtssTrainer.after_step):
        after_step(trainer)
        if next(steps, None) is None:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(AtssTrainer, "after_step", stop_in_step_five)
        train(LIGHT, squares, tmp_path / "stopped", settings=settings, device="cpu")
    for name in ("stopped", "unbroken"):
        train(LIGHT, squares, tmp_path / name, settings=settings, device="cpu")
    assert "Going on from step 3" in caplog.text
    first, second = (load_file(tmp_path / name / "model.safetensors") for name in ("stopped", "unbroken"))
    torch.testing.assert_close(first, second, rtol=0, atol=0)


@pytest.mark.parametrize(("colours", "extra"), [({"人": (200, 0, 0)}, 0), (COLOURS, 998)])
def test_odd_sizes_and_any_number_of_classes(tmp_path, colours, extra):
    sizes = [(4, 3), (2400, 1800), (900, 6), (6, 900)]
    data = write_squares(tmp_path, sizes, colours=colours, extra_classes=extra)
    record = train(LIGHT, data, tmp_path / "out", settings=BRIEF | {"steps": 2})
    assert not record["held_out"] and set(record["groups"]) == {"rare"}
    detector = zoo.load(tmp_path / "out", runtime="torch", precision="float32")
    assert len(detector.classes) == len(colours) + extra
    assert detector.predict(tmp_path / "0-0.jpg", name := next(iter(colours)), threshold=0, top=1).labels == [
        name
    ]


@pytest.mark.parametrize("recipe", [RECIPES["paper"], replace(RECIPES["light"], turn=True)])
def test_boxes_follow_their_pixels(squares, recipe):
    design, checked = Design(short_side=96, long_side=160, pad_to=32), 0
    for number, sample in enumerate(read_dataset(squares).samples):
        image = Image.open(sample.path).reduce(number % 2 + 1)
        pixels, truth = augment(image, sample, design, recipe, np.random.default_rng(number))
        for box, kind in zip(truth.boxes, truth.classes, strict=True):
            y, x = np.nonzero(pixels[..., 2 * kind].astype(int) - pixels[..., 1] > 70)
            np.testing.assert_allclose([x.min(), y.min(), x.max() + 1, y.max() + 1], box, atol=3)
            checked += 1
    assert checked > 60


def test_the_papers_schedule():
    recipe = RECIPES["paper"]
    rates = [recipe.learning_rate * recipe.rate(step, 2400) for step in (0, 50, 100, 1599, 1600, 2199, 2200)]
    assert rates == pytest.approx([2e-5, 0.01001, 0.02, 0.02, 0.002, 0.002, 0.0002])


def test_a_rare_class_is_met_more_often_in_an_epoch_of_the_same_length(squares):
    dataset = read_dataset(squares)
    common = [replace(one, classes=[0, 0]) for one in dataset.samples[1:]]
    dataset = replace(dataset, samples=[dataset.samples[0], *common])
    trainer = AtssTrainer(Catalogue()[LIGHT], RECIPES["light"], dataset, None)
    epochs = np.array([trainer.batches(np.random.default_rng(seed)) for seed in range(20)])
    assert epochs.shape == (20, 11, 4)
    counts = np.bincount(epochs.ravel())
    assert counts[0] > 4 * np.median(counts)


def test_a_step_makes_no_gpu_wait(squares):
    if not torch.backends.cuda.is_built():
        pytest.skip("this PyTorch was built without CUDA")
    trainer = AtssTrainer(Catalogue()[LIGHT], RECIPES["light"].changed(BRIEF), read_dataset(squares), None)
    pixels, filled, targets = trainer.load([0, 1], [np.random.default_rng(0)] * 2)
    network = _FakeRuntime("cuda", "float16").place(trainer.network).train()
    with _pretending(), torch.autocast("cuda"):
        pixels, filled, *parts = (torch.empty_like(one, device="cuda") for one in (pixels, filled, *targets))
        losses = network((pixels, filled, type(targets)(*parts)))
    assert {(loss.device.type, loss.dtype) for loss in losses.values()} == {("cuda", torch.float32)}


def test_a_backbone_that_does_not_fit_is_named(squares, tmp_path):
    save_file({"conv1.weight": torch.zeros(1)}, path := tmp_path / "other.safetensors")
    with pytest.raises(zoo.WeightsError, match="does not fit"):
        train(LIGHT, squares, tmp_path / "out", settings={"backbone_weights": path})


def test_a_folder_of_the_first_format_opens(tmp_path, caplog):
    """Its weights are too large to keep, so only their shapes are."""
    shutil.copytree(STORED, folder := tmp_path / "stored")
    shapes = json.loads((folder / "shapes.json").read_text())
    save_file({name: torch.zeros(shape) for name, shape in shapes.items()}, folder / "model.safetensors")
    detector = zoo.load(folder, runtime="torch", precision="float32")
    assert detector.predict(Image.new("RGB", (64, 64)), "blue", threshold=0, top=1).scores.tolist() == [0.25]
    assert not caplog.text
    with pytest.raises(zoo.UsageError, match="already holds a trained model"):
        train(LIGHT, write_squares(tmp_path, [(20, 20)]), folder)


def test_a_trained_folder_is_published_as_it_is(trained):
    checkpoint = resolve(Catalogue(), str(trained))
    export(checkpoint, trained)
    assert set(exported_files(checkpoint, trained)) == {path.name for path in trained.iterdir()}


@pytest.mark.full
def test_a_trained_folder_conforms_and_needs_no_torch(trained, squares):
    sample = read_dataset(squares).samples[0]
    example = zoo.testing.Example(sample.path, "red", tuple(sample.boxes[0]))
    assert zoo.testing.check(trained, example=example)["location"] == "passed"
    (record,) = records(cli("predict", sample.path, "-m", trained, "--json"))
    assert {found["label"] for found in record["detections"]} == set(COLOURS)
    assert "torch" not in imported_by("predict", sample.path, "-m", trained)


@pytest.mark.full
def test_the_papers_recipe_from_imagenet_and_from_the_authors_file(squares, published, tmp_path):
    settings = {"size": 128, "steps": 3, "batch_size": 4, "validations": 1}
    for name, weights in (("imagenet", None), ("lvis", published("atss-efl-r50"))):
        record = train("atss-efl-r50", squares, tmp_path / name, weights=weights, settings=settings)
        assert record["finished"] and record["run"]["optimizer"] == "sgd"
    authors = torch.load(weights, mmap=True)["model"]
    ours = load_file(tmp_path / "lvis/model.safetensors")
    assert {f"module.{name}" for name in ours} == {name for name in authors if "layer0" not in name}
    backbone = [name for name in ours if name.startswith("backbone")]
    changed = {name for name in backbone if not torch.equal(ours[name], authors[f"module.{name}"])}
    assert "backbone.layer2.0.bn1.weight" in changed
    assert not any(part in name for name in changed for part in ("running", "layer1", "backbone.conv1"))
