"""ATSS-EFL's part in `zoo train`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from zoo import UsageError
from zoo.data import Dataset
from zoo.plugin import Checkpoint, Entry, note
from zoo.train import Trainer, repeat_factors, shuffled_batches
from zoo_atss_efl import weights
from zoo_atss_efl.augmenting import augment, crop_side
from zoo_atss_efl.design import Design, anchors_of
from zoo_atss_efl.loss import EqualizedFocalLoss
from zoo_atss_efl.network import Network
from zoo_atss_efl.objective import Targets, losses
from zoo_atss_efl.recipes import RECIPES, AtssRecipe
from zoo_atss_efl.starting import carry_over, load_backbone

_TINY_PIXELS = 12

Batch = tuple[Tensor, Tensor, Targets]
"""Bytes (batch, height, width, 3), where they are not padding (batch, 1, height, width), and the targets."""


class Learner(nn.Module):
    """The network with its losses. The stem, the first stage and all batch statistics stay as they are."""

    def __init__(self, detector: Network, class_loss: EqualizedFocalLoss) -> None:
        super().__init__()
        self.detector, self.class_loss = detector, class_loss
        for part in (detector.backbone.conv1, detector.backbone.bn1, detector.backbone.layer1):
            part.requires_grad_(False)
        self.to(memory_format=torch.channels_last)

    def train(self, mode: bool = True) -> "Learner":
        super().train(mode)
        self.detector.backbone.eval()
        return self

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        pixels, filled, targets = batch
        levels = self.detector(self.detector.normalize(pixels).mul_(filled))
        logits, deltas, iou_logits = (torch.cat(parts, dim=1) for parts in zip(*levels, strict=True))
        return losses(self.class_loss, logits, deltas, iou_logits, targets)


class AtssTrainer(Trainer[AtssRecipe]):
    network: Learner

    def __init__(self, entry: Entry, recipe: AtssRecipe, dataset: Dataset, start: Checkpoint | None) -> None:
        super().__init__(entry, recipe, dataset, start)
        if dataset.is_referring:
            raise UsageError(f"{entry.name} learns classes, and {dataset.path} has referring expressions.")
        design = replace(Design.of(entry), classes=dataset.classes)
        if recipe.size:
            long_side = round(design.long_side * recipe.size / design.short_side)
            design = replace(design, short_side=recipe.size, long_side=long_side)
        self.design = design
        _note_tiny_objects(dataset, design)

        detector = Network(design)
        detector.initialize(recipe.prior)
        if start:
            carry_over(start, detector, design.classes)
        else:
            load_backbone(detector, recipe.backbone_weights or f"timm/{design.backbone}.a1_in1k")
        factor = 8 if recipe.loss == "efl" else 0
        class_loss = EqualizedFocalLoss(len(design.classes), scale_factor=factor, auto_update=False)
        self.network = Learner(detector, class_loss)

        used = [recipe.empty_images or not sample.ignored.all() for sample in dataset.samples]
        self._items = np.arange(len(dataset)).repeat(repeat_factors(dataset, recipe.repeat_threshold) * used)
        # Whole images are padded to the largest in the batch, so portraits and landscapes are kept apart.
        is_portrait = np.array([sample.height > sample.width for sample in dataset.samples])
        self._kinds = None if recipe.crop else is_portrait[self._items]

    @classmethod
    def default_recipe(cls, entry: Entry) -> AtssRecipe:
        if (name := str(entry.options.get("recipe", "paper"))) not in RECIPES:
            raise UsageError(f"{entry.name} names the recipe {name!r}. There are: {', '.join(RECIPES)}.")
        return RECIPES[name]

    def batches(self, random: np.random.Generator) -> list[list[int]]:
        size = self.recipe.batch_size
        batches = shuffled_batches(self._items, size, random, self._kinds)
        return batches if self.recipe.longer_epochs else batches[: math.ceil(len(self.dataset) / size)]

    def load(self, items: Sequence[int], randoms: Sequence[np.random.Generator]) -> Batch:
        resolution = math.ceil(self.design.short_side * max(self.recipe.zooms))
        samples = (self.dataset.samples[item] for item in items)
        views = [
            augment(self.image(sample, resolution), sample, self.design, self.recipe, random)
            for sample, random in zip(samples, randoms, strict=True)
        ]
        least = crop_side(self.design, self.recipe)
        height, width = np.max([view.shape[:2] for view, _ in views], axis=0).clip(min=least).tolist()
        width, height = self.design.padded((width, height))
        pixels = np.zeros((len(views), height, width, 3), np.uint8)
        filled = np.zeros((len(views), 1, height, width), bool)
        for row, (view, _) in enumerate(views):
            pixels[row, : view.shape[0], : view.shape[1]] = view
            filled[row, 0, : view.shape[0], : view.shape[1]] = True
        targets = Targets.of(anchors_of((width, height)), [truth for _, truth in views])
        return torch.from_numpy(pixels), torch.from_numpy(filled), targets

    def optimizer(self) -> torch.optim.Optimizer:
        recipe, detector = self.recipe, self.network.detector
        rates = {detector.backbone: recipe.backbone_rate, detector.neck: 1, detector.roi_head: 1}
        groups = [
            {"params": [p for p in part.parameters() if p.requires_grad], "lr": recipe.learning_rate * rate}
            for part, rate in rates.items()
        ]
        if recipe.optimizer == "sgd":
            return torch.optim.SGD(groups, momentum=0.9, weight_decay=recipe.weight_decay)
        return torch.optim.AdamW(groups, weight_decay=recipe.weight_decay, fused=True)

    def after_step(self) -> None:
        self.network.class_loss.update()

    def tensors(self) -> Mapping[str, Tensor]:
        statistics = self.network.class_loss.state_dict(prefix=weights.STATISTICS)
        return weights.in_authors_layout(self.network.detector) | statistics

    def settings(self) -> Mapping[str, Any]:
        classes = list(self.design.classes)
        return {
            "options": {**self.entry.options, **asdict(self.design), "classes": classes},
            "synonyms": {name: self.entry.synonyms[name] for name in classes if name in self.entry.synonyms},
        }


def _note_tiny_objects(dataset: Dataset, design: Design) -> None:
    sides = []
    for one in dataset.samples:
        scale = design.resized((one.width, one.height))[0] / one.width
        sides.append((one.boxes[:, 2:] - one.boxes[:, :2]).min(axis=1) * scale)
    if (typical := np.median(np.concatenate(sides))) < _TINY_PIXELS:
        note(
            f"At size {design.short_side}, half of the objects are under {math.ceil(typical)} pixels across, "
            f"which is hard to learn. Try --set size={2 * design.short_side}, or cut the photos into tiles."
        )
