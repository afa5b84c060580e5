"""Small data sets for training, and a family that learns where a word points."""

import json
import os
import signal
from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image
from safetensors.numpy import load_file
from torch import nn

import toys
import zoo.train
from zoo.plugin import Ability, Candidates, Model, Scoring
from zoo.train import Recipe, Trainer, shuffled_batches

PLACES = {"left": (0, 0, 0.5, 1), "right": (0.5, 0, 1, 1), "top": (0, 0, 1, 0.5)}
COLOURS = {"red": (220, 30, 30), "blue": (30, 30, 220)}


def write_referring(folder, count=30):
    folder.mkdir(parents=True, exist_ok=True)
    records = []
    for number in range(count):
        Image.effect_noise((40, 40), 50).save(folder / f"{number}.jpg")
        for word, (x0, y0, x1, y1) in PLACES.items():
            box = [40 * x0, 40 * y0, 40 * (x1 - x0), 40 * (y1 - y0)]
            records.append({"image_id": number, "expression": word, "bbox": box})
    images = [{"id": n, "file_name": f"{n}.jpg", "width": 40, "height": 40} for n in range(count)]
    (folder / "refs.json").write_text(json.dumps({"images": images, "annotations": records}))
    return folder


def write_squares(folder, sizes, *, extra_classes=0, name="annotations.json", colours=COLOURS, seed=0):
    """COCO's format. Each image has a square of each colour, side by side in either order."""
    folder.mkdir(parents=True, exist_ok=True)
    random, images, annotations = np.random.default_rng(seed), [], []
    for number, (width, height) in enumerate(sizes):
        image = Image.new("RGB", (width, height), (150, 150, 140))
        for category, (colour, half) in enumerate(zip(colours.values(), random.permutation(2), strict=False)):
            side = max(int(min(width / 2, height) * random.uniform(0.5, 0.8)), 1)
            x = int(half * width / 2 + random.uniform(0, width / 2 - side))
            y = int(random.uniform(0, height - side))
            image.paste(colour, (x, y, x + side, y + side))
            box = [x, y, side, side]
            annotations.append(
                {"id": len(annotations), "image_id": number, "category_id": category, "bbox": box}
            )
        image.save(folder / (file := f"{seed}-{number}.jpg"), quality=95)
        images.append({"id": number, "file_name": file, "width": width, "height": height})
    names = [*colours, *(f"thing {number}" for number in range(extra_classes))]
    categories = [{"id": number, "name": name} for number, name in enumerate(names)]
    (folder / name).write_text(
        json.dumps({"images": images, "annotations": annotations, "categories": categories})
    )
    return folder / name


class Pointer(Model):
    def __init__(self, checkpoint, runtime):
        super().__init__(checkpoint, runtime)
        tensors = load_file(checkpoint.weights)
        self.boxes = dict(zip(PLACES, tensors["places.weight"] + tensors["shift"], strict=True))

    def detect(self, image, phrases):
        return Candidates([self.boxes[phrases[0]] * (image.size * 2)], [[1.0]])


class Places(nn.Module):
    def __init__(self):
        super().__init__()
        self.places, self.dropout = nn.Embedding(len(PLACES), 4), nn.Dropout(0.02)
        self.shift = nn.Parameter(torch.zeros(4))

    def forward(self, batch):
        boxes = self.dropout(self.places(batch["words"])) + self.shift
        return {"box": (boxes - batch["boxes"]).square().mean()}


@dataclass(frozen=True, kw_only=True)
class PointerRecipe(Recipe):
    jitter: float = 0.01


class PointerTrainer(Trainer):
    """With TRAINING_FAULT set to "kill 7", "nan 7" or "stop 7", that happens after so many steps."""

    def __init__(self, entry, recipe, dataset, start):
        super().__init__(entry, recipe, dataset, start)
        self.network, self.taken = Places(), 0
        self.pairs = [(sample, item) for sample in dataset.samples for item in sample.expressions]

    @classmethod
    def default_recipe(cls, entry):
        return PointerRecipe(steps=80, learning_rate=0.2, warmup=0.1, validations=2, clip=1.0)

    def batches(self, random):
        return shuffled_batches(range(len(self.pairs)), self.recipe.batch_size, random)

    def load(self, items, randoms):
        words, boxes = [], []
        for item, random in zip(items, randoms, strict=True):
            sample, expression = self.pairs[item]
            words.append(list(PLACES).index(expression.text))
            size = self.image(sample, 40).size
            boxes.append(np.divide(expression.box, size * 2) + random.normal(0, self.recipe.jitter, 4))
        return {"words": torch.tensor(words), "boxes": torch.tensor(np.array(boxes, np.float32))}

    def optimizer(self):
        rate, network = self.recipe.learning_rate, self.network
        groups = [{"params": network.places.parameters()}, {"params": [network.shift], "lr": rate / 10}]
        return torch.optim.AdamW(groups, rate)

    def after_step(self):
        self.taken += 1
        kind, _, when = os.environ.get("TRAINING_FAULT", "").partition(" ")
        if when == str(self.taken):
            if kind == "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            if kind == "stop":
                raise KeyboardInterrupt
            self.network.shift.data.fill_(torch.nan)

    def tensors(self):
        return self.network.state_dict()


def pointer_catalogue(folder):
    return toys.catalogue_of(
        Pointer,
        folder,
        abilities={Ability.OPEN_VOCABULARY, Ability.TRAINING},
        scoring=Scoring.PER_PHRASE,
        trainer=f"{__name__}:PointerTrainer",
        needs=(),
        defaults={"whole_expressions": True},
    )


def train_pointer(data, out, **arguments):
    catalogue = pointer_catalogue(data.with_name("plugin"))
    return zoo.train.train("toy", data, out, catalogue=catalogue, device="cpu", **arguments)
