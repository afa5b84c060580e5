"""The training loop, on a family that it has never heard of."""

import errno
import json
import os
import resource
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from filelock import FileLock

import zoo
import zoo.train
from support import ROOT, assert_one_line_error, cli, environment, overlap
from training_support import PointerRecipe, pointer_catalogue, train_pointer, write_referring, write_squares
from zoo.data import DataError, Dataset, Sample
from zoo.loading import load_checkpoint
from zoo.resolving import resolve
from zoo.runtimes.choice import Choice
from zoo.train import Recipe, TrainingError, describing, loop, repeat_factors, shuffled_batches
from zoo.train.splitting import read_parts
from zoo.train.stepping import accelerator_for

FILES = {"README.md", "curves.png", "model.safetensors", "training.json", "zoo-model.json"}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_referring(tmp_path_factory.mktemp("referring") / "data")


@pytest.fixture(scope="module")
def unbroken(data):
    train_pointer(data, out := data.with_name("unbroken"))
    return out


@pytest.fixture
def stopped(data, tmp_path, monkeypatch):
    """A run that ended in step 50 of 80, with its checkpoint at step 40."""
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setenv("TRAINING_FAULT", "stop 50")
        train_pointer(data, tmp_path / "out")
    return tmp_path / "out"


def content(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if not path.name.startswith(".")}


def assert_same_result(folder, other):
    for name in ("model.safetensors", "training.json"):
        assert (folder / name).read_bytes() == (other / name).read_bytes()
    assert {path.name for path in folder.iterdir()} == FILES


@contextmanager
def files_limited_to(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_it_learns_and_the_folder_is_a_model(data, unbroken):
    record = json.loads((unbroken / "training.json").read_text())
    assert (record["format"], record["finished"], record["figures"]["Acc@0.5"]) == (1, True, 1)
    assert record["images"] == {"training": 27, "validation": 3}
    assert [one["step"] for one in record["validations"]] == [40, 80]
    assert {path.name for path in unbroken.iterdir()} == FILES
    assert not any(str(data.parent).encode() in text for text in content(unbroken).values())

    checkpoint = resolve(pointer_catalogue(data.with_name("plugin")), str(unbroken))
    found = load_checkpoint(checkpoint, Choice.of("cpu", "auto", "auto")).predict(data / "0.jpg", "right")
    assert overlap(found.boxes[0], [20, 0, 40, 40]) > 0.8


def test_the_card_says_when_the_data_was_model_labelled(data, unbroken, tmp_path):
    shutil.copytree(data, copy := tmp_path / "data")
    info = {"description": f"Model-labelled by {tmp_path / 'teacher'}, with zoo pseudo"}
    (copy / "refs.json").write_text(json.dumps(json.loads((data / "refs.json").read_text()) | {"info": info}))
    train_pointer(copy, tmp_path / "out", settings={"steps": 1})
    card = (tmp_path / "out/README.md").read_text()
    assert "trained on 27 images, model-labelled by teacher." in card
    assert "on 3 validation images, model-labelled by teacher" in card
    assert "model-labelled" not in (unbroken / "README.md").read_text()


def test_another_seed_gives_other_weights(data, unbroken, tmp_path):
    train_pointer(data, tmp_path, settings={"seed": 1})
    assert content(tmp_path)["model.safetensors"] != content(unbroken)["model.safetensors"]


def test_a_killed_run_ends_as_an_unbroken_one(data, unbroken, tmp_path, caplog):
    script = (
        "import pathlib, sys, training_support, zoo.train.loop; zoo.train.loop._CHECKPOINT_SECONDS = 0;"
        "training_support.train_pointer(*map(pathlib.Path, sys.argv[1:]))"
    )
    command, env = [sys.executable, "-c", script, data, tmp_path], environment(TRAINING_FAULT="kill 26")
    assert subprocess.run(command, env=env, cwd=ROOT / "tests").returncode == -9
    (tmp_path / ".zoo-drafts/checkpoint.pt").write_bytes(b"half of the next one")
    train_pointer(data, tmp_path)
    assert "Going on from step 25" in caplog.text
    assert_same_result(tmp_path, unbroken)


def test_an_unfinished_model_says_so_and_takes_no_other_settings(data, stopped):
    assert "Unfinished: step 40 of 80" in (stopped / "README.md").read_text()
    before = content(stopped)
    with pytest.raises(zoo.UsageError, match=r"seed \(was 0\), jitter \(was 0\.01\).*--overwrite"):
        train_pointer(data, stopped, settings={"seed": 1, "jitter": 0})
    with pytest.raises(zoo.UsageError, match=r"differs in training_data[.,]"):
        train_pointer(write_referring(stopped.with_name("more"), 31), stopped)
    assert content(stopped) == before


def test_a_checkpoint_of_the_first_format_goes_on(data, tmp_path, caplog):
    shutil.copytree(ROOT / "tests/stored/checkpoint-format-1", out := tmp_path / "out")
    stored = json.loads((out / "training.json").read_text())
    del stored["run"]["jitter"]  # As if a later release had added this setting.
    (out / "training.json").write_text(json.dumps(stored))
    record = train_pointer(data, out)
    assert "Going on from step 40 of 80" in caplog.text
    assert record["finished"] and record["losses"][:40] == stored["losses"]
    # From fresh weights, the next loss would be like the first.
    assert record["losses"][40]["box"] < stored["losses"][0]["box"] / 10


@pytest.mark.parametrize("when", [5, 40], ids=["in a step", "at validation"])
def test_a_loss_that_is_not_finite_leaves_the_checkpoint(data, unbroken, stopped, monkeypatch, when):
    before = content(stopped)
    with monkeypatch.context() as patch, pytest.raises(TrainingError, match=r"finite.*checkpoint\.pt"):
        patch.setenv("TRAINING_FAULT", f"nan {when}")
        train_pointer(data, stopped)
    assert content(stopped) == before
    train_pointer(data, stopped)
    assert_same_result(stopped, unbroken)


@pytest.mark.parametrize(("limit", "seconds"), [(2000, 0), (100, 60), (10_000, 60)])
def test_a_full_disk_leaves_the_checkpoint(data, unbroken, stopped, monkeypatch, limit, seconds):
    """The limits stop a checkpoint, the weights and the plot."""
    before = content(stopped)
    message = rf"Cannot write.*{os.strerror(errno.EFBIG)}.*checkpoint\.pt"
    with monkeypatch.context() as patch, pytest.raises(TrainingError, match=message), files_limited_to(limit):
        patch.setattr(loop, "_CHECKPOINT_SECONDS", seconds)
        patch.setattr(zoo.notes.logger, "disabled", True)  # Pytest's capture is a file too.
        train_pointer(data, stopped)
    assert content(stopped) == before
    train_pointer(data, stopped)
    assert_same_result(stopped, unbroken)


def test_an_image_that_is_cut_short_stops_a_run_before_it_starts_or_when_it_is_met(data, stopped, tmp_path):
    shutil.copytree(data, copy := tmp_path / "data")
    (copy / "7.jpg").write_bytes((data / "7.jpg").read_bytes()[:-200])
    with pytest.raises(zoo.ImageError, match=r"7\.jpg"):
        train_pointer(copy, tmp_path / "new")
    assert not (tmp_path / "new").exists()
    before = content(stopped)
    with pytest.raises(zoo.ImageError, match=r"7\.jpg"):
        train_pointer(copy, stopped)
    assert content(stopped) == before


def test_a_damaged_checkpoint_is_named(data, stopped):
    (stopped / "checkpoint.pt").write_bytes(b"PK")
    with pytest.raises(TrainingError, match=r"checkpoint\.pt is damaged"):
        train_pointer(data, stopped)


def test_a_finished_folder_is_replaced_only_when_asked(data, unbroken, tmp_path):
    shutil.copytree(unbroken, out := tmp_path / "out")
    (out / "notes.txt").write_text("mine")
    before = content(out)
    with pytest.raises(zoo.UsageError, match="already holds a trained model"):
        train_pointer(data, out)
    with pytest.raises(zoo.UsageError, match="holds the model to start from"):
        train_pointer(data, out, weights=out, overwrite=True)
    with FileLock(out / ".zoo-lock"), pytest.raises(TrainingError, match="Another process"):
        train_pointer(data, out, overwrite=True)
    assert content(out) == before
    assert train_pointer(data, out, overwrite=True, settings={"steps": 2})["steps"] == 2
    assert (out / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [("model.safetensors", "mine", "not from `zoo train`"), ("training.json", '{"format": 2}', "format 2")],
)
def test_any_other_folder_is_never_replaced(data, tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    for out, expected in ((tmp_path, message), (tmp_path / name, "not from `zoo train`")):
        with pytest.raises(zoo.UsageError, match=expected):
            train_pointer(data, out, overwrite=True)
    assert content(tmp_path) == {name: text.encode()}


def test_a_run_that_failed_before_it_saved_anything_is_no_obstacle(data, tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(TrainingError, match="step 3"):
        patch.setenv("TRAINING_FAULT", "nan 2")
        train_pointer(data, tmp_path)
    assert train_pointer(data, tmp_path, settings={"steps": 1})["finished"]


@pytest.mark.parametrize("arguments", [{"settings": {"pass_size": 3}}, {"precision": "float16"}])
def test_it_learns_in_passes_and_with_a_loss_scale(data, tmp_path, monkeypatch, arguments):
    monkeypatch.setattr(describing, "_plot", lambda *_: None)
    assert train_pointer(data, tmp_path, **arguments)["figures"]["Acc@0.5"] == 1


def test_data_without_objects_is_refused(tmp_path):
    for sizes in ([], [(20, 20)]):
        with pytest.raises(DataError, match=r"no images|nothing to train on"):
            zoo.train.train(
                "atss-efl-r18", write_squares(tmp_path, sizes, colours={}, extra_classes=1), "out"
            )
    assert not Path("out").exists()


def test_wrong_usage_gets_one_line(data):
    assert_one_line_error(
        cli("train", "atss-efl-r18", data, "--out", "out", "--set", "focal"), 2, "NAME=VALUE"
    )
    with pytest.raises(zoo.UsageError, match="atss-efl-r18"):
        zoo.train.train("owlvit-b32", data, "out")


@pytest.mark.parametrize(
    "settings",
    [
        *({"epoch": 3}, {"epochs": "2.5"}, {"epochs": 0}, {"jitter": "nan"}, {"drops": "0.5,9"}),
        *({"seed": -1}, {"seed": 2**64}),
    ],
)
def test_settings_that_cannot_be_right(settings):
    with pytest.raises(zoo.UsageError, match=next(iter(settings))):
        PointerRecipe().changed(settings)


def test_the_length_of_a_run():
    recipe = Recipe(epochs=10, min_steps=500)
    assert [recipe.length(3), recipe.length(80)] == [500, 800]
    assert recipe.changed({"epochs": "2"}).length(3) == 6
    assert recipe.changed({"steps": 7}).length(80) == 7


def test_batches_are_full_hold_everything_and_keep_kinds_apart():
    kinds = np.arange(11) < 2
    batches = shuffled_batches(range(11), 4, np.random.default_rng(0), kinds)
    assert np.shape(batches) == (4, 4) and set(np.ravel(batches)) == set(range(11))
    assert all(len(set(kinds[batch])) == 1 for batch in batches)


def test_repeat_factors_are_rounded_up_and_ignore_empty_images():
    held = [[0, 0, 1], *[[0, 2]] * 4, *[[0]] * 95, *[[]] * 100]
    samples = [Sample(id=0, name="", boxes=[[0, 0, 1, 1]] * len(one), classes=one) for one in held]
    factors = repeat_factors(Dataset(path=Path(), samples=samples, classes=("a", "b", "c")), 0.09)
    assert factors.tolist() == [3, *[2] * 4, *[1] * 195]


def test_validation_never_shares_an_image_with_training_unless_there_are_too_few(tmp_path, caplog):
    def sizes(path, split=None, val=None):
        training, validation = read_parts(path, split, None, val, None)
        shared = {one.path for one in training.samples} & {one.path for one in validation.samples}
        return len(training), len(validation), len(shared)

    write_squares(tmp_path, [(20, 20)] * 30, name="train.json")
    assert sizes(tmp_path) == (27, 3, 0)
    few = write_squares(tmp_path, [(20, 20)] * 5, name="valid.json", seed=1)
    assert sizes(tmp_path) == sizes(tmp_path / "train.json", val=few) == (30, 5, 0)
    assert sizes(tmp_path, "valid") == (5, 5, 5)
    assert "too few" in caplog.text


def test_the_only_image_of_a_class_is_not_held_out(tmp_path):
    path = write_squares(tmp_path, [(20, 20)] * 30, extra_classes=28)
    coco = json.loads(path.read_text())
    for number in range(28):
        coco["annotations"][2 * number]["category_id"] = 2 + number
    path.write_text(json.dumps(coco))
    assert read_parts(path, None, None, None, None)[1].samples[0].id in (28, 29)


def test_a_process_that_trained_on_the_cpu_does_not_pretend_to_use_a_gpu():
    assert accelerator_for("cpu").device.type == "cpu"
    with pytest.raises(zoo.UsageError, match="new process"):
        accelerator_for("cuda")
