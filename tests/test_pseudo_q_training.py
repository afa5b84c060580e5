"""Training Pseudo-Q, briefly and on a small canvas, from the real DETR and BERT."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file

import zoo
from reference_cases import REFERENCE
from support import overlap
from training_support import write_squares
from zoo import samples
from zoo.catalogue import Catalogue
from zoo.data import read_dataset
from zoo.plugin import corners
from zoo.testing.devices import _FakeRuntime, _pretending
from zoo.train import train
from zoo_pseudo_q.augmenting import mirrored, random_view
from zoo_pseudo_q.design import Design
from zoo_pseudo_q.recipes import PRESETS
from zoo_pseudo_q.starting import BERT, DETR, pretrained
from zoo_pseudo_q.trainer import Batch, PseudoQTrainer

NAME = "pseudo-q"
SMALL = {
    "preset": "light",
    "size": 64,
    "text_layers": 1,
    "joint_layers": 1,
    "validations": 1,
    "batch_size": 2,
}
# The same words mean other boxes in the other photo, so neither the text nor the image is enough.
PAIRS = {
    samples.COFFEE: {
        "cup": (172, 18, 412, 295),
        "spoon": (325, 66, 425, 327),
        "left thing": (76, 70, 250, 390),
    },
    samples.ASTRONAUT: {"helmet": (280, 345, 505, 510), "left thing": (1, 1, 95, 250)},
}

pytestmark = pytest.mark.usefixtures("needs_hub")


@pytest.fixture(scope="module")
def pairs(tmp_path_factory):
    folder, content = tmp_path_factory.mktemp("pairs"), {"images": [], "annotations": []}
    for number, (photo, boxes) in enumerate(PAIRS.items()):
        (folder / photo.name).write_bytes(photo.read_bytes())
        content["images"].append({"id": number, "file_name": photo.name})
        for text, (x0, y0, x1, y1) in boxes.items():
            box = [x0, y0, x1 - x0, y1 - y0]
            content["annotations"].append({"image_id": number, "expression": text, "bbox": box})
    content["absent"] = [{"image_id": 0, "expression": "giraffe"}]
    (folder / "refs.json").write_text(json.dumps(content))
    return folder


@pytest.fixture(scope="module")
def trained(pairs, tmp_path_factory):
    out = tmp_path_factory.mktemp("trained")
    record = train(NAME, pairs, out, settings=SMALL | {"steps": 60, "augment": False}, device="cpu")
    yield out, record
    (out / "model.safetensors").unlink()


def test_it_overfits_a_handful_of_pairs(trained):
    out, record = trained
    assert record["figures"]["Acc@0.5"] == 1
    detector = zoo.load(out, runtime="torch", precision="float32")
    for photo, boxes in PAIRS.items():
        found = detector.predict(photo, list(boxes))
        assert all(
            overlap(box, boxes[text]) > 0.6 for text, box in zip(found.labels, found.boxes, strict=True)
        )
        assert sorted(found.labels) == sorted(boxes) and np.isnan(found.scores).all()


def test_the_folder_has_the_authors_names(trained):
    manifest = (REFERENCE / NAME / "manifest.json").read_text()
    assert all(f'"{name}"' in manifest for name in load_file(trained[0] / "model.safetensors"))


def test_going_on_keeps_the_shape_and_can_train_the_encoders(trained, pairs, tmp_path):
    settings = {"preset": "paper", "steps": 1, "batch_size": 2}
    train(trained[0], pairs, tmp_path, settings=settings, device="cpu")
    before, after = (load_file(folder / "model.safetensors") for folder in (trained[0], tmp_path))
    (tmp_path / "model.safetensors").unlink()
    assert before.keys() == after.keys()
    same = [name for name in before if torch.equal(before[name], after[name])]
    fixed = ("body.conv1.", ".layer1.", ".bn", ".downsample.1.", "key.bias")
    assert all(any(part in name for part in fixed) for name in same)
    assert {name for name in before if ".layer1." in name} <= set(same)


def test_a_step_makes_no_gpu_wait(pairs):
    if not torch.backends.cuda.is_built():
        pytest.skip("this PyTorch was built without CUDA")
    recipe = replace(PRESETS["light"].changed(SMALL), pretrained_rate=0.1, dropout=0.1)
    trainer, random = (
        PseudoQTrainer(Catalogue()[NAME], recipe, read_dataset(pairs), None),
        np.random.default_rng(0),
    )
    batch = trainer.load(trainer.batches(random)[0], [random] * 2)
    network = _FakeRuntime("cuda", "float16").place(trainer.network).train()
    with _pretending(), torch.autocast("cuda"):
        losses = network(Batch(*(torch.empty_like(one, device="cuda") for one in batch)))
    assert {(loss.device.type, loss.dtype) for loss in losses.values()} == {("cuda", torch.float32)}


@pytest.mark.full
@torch.no_grad()
def test_a_new_model_starts_as_detr_and_bert():
    from transformers import BertModel, DetrForObjectDetection

    network = pretrained(Design(size=128), 0).eval()
    pixels = torch.tensor(np.array(Image.open(samples.COFFEE).resize((128, 128))))[None]
    levels, _ = network.image(torch.cat([pixels, torch.ones_like(pixels[..., :1])], dim=-1))
    detr = DetrForObjectDetection.from_pretrained(DETR[0], revision=DETR[1])
    expected = detr(network.image.normalize(pixels)).encoder_last_hidden_state
    torch.testing.assert_close(levels[:, -1], expected, rtol=0, atol=1e-4)
    ids = torch.tensor([[101, 2417, 12901, 102] + [0] * 16])
    bert = BertModel.from_pretrained(BERT[0], revision=BERT[1])
    torch.testing.assert_close(network.text(ids)[0], bert(ids, attention_mask=ids > 0)[0], rtol=0, atol=1e-4)


def test_a_flip_swaps_whole_words():
    """The authors swap substrings, and get "bleft" and "upleft"."""
    assert mirrored("bright upright lamp on the right") == "bright upright lamp on the left"
    assert (
        mirrored("Leftmost leftovers, top-right, bottomleft") == "rightmost leftovers, top-left, bottomright"
    )


@pytest.mark.parametrize("text", ["left patch", "bright patch"])
def test_augmentation_keeps_boxes_and_words_true(text):
    image, seen = Image.new("RGB", (640, 480)), set()
    image.paste("white", box := (40, 100, 240, 300))
    for seed in range(20):
        view = random_view(image, [text], np.array([box], float), 256, np.random.default_rng(seed))
        rows, columns = np.nonzero(view.canvas[..., 0] > view.canvas[..., 0].max() / 1.5)
        patch = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
        assert overlap(patch, corners(view.targets, (256, 256))[0]) > 0.9
        seen.add((view.texts[0], columns.mean() < np.nonzero(view.canvas[..., 3])[1].mean()))
    swapped = text.replace("left", "right")
    assert seen == {(text, True), (swapped, False)}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"preset": "tiny"}, "paper or light"),
        ({"size": 100}, "multiple of 64"),
        ({"expressions": 0}, "above 0"),
    ],
)
def test_wrong_settings_are_named(pairs, tmp_path, settings, message):
    with pytest.raises(zoo.UsageError, match=message):
        train(NAME, pairs, tmp_path, settings=settings)


def test_classes_are_refused(tmp_path):
    with pytest.raises(zoo.UsageError, match="zoo pseudo"):
        train(NAME, write_squares(tmp_path / "squares", [(100, 100)] * 3), tmp_path / "out")
