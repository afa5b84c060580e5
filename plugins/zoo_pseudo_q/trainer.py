"""Pseudo-Q's part in `zoo train`."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from zoo import UsageError
from zoo.data import DataError, Dataset, Expression, Sample
from zoo.nn import paired_overlaps
from zoo.nn.resnet import fold_norms
from zoo.plugin import Checkpoint, Entry, area, clip, corners, note, parse_tokenizer
from zoo.train import Trainer, obtain_tokenizer, shuffled_batches
from zoo_pseudo_q import weights
from zoo_pseudo_q.augmenting import View, plain_view, random_view
from zoo_pseudo_q.design import Design, Prompter
from zoo_pseudo_q.network import Network
from zoo_pseudo_q.recipes import PRESETS, SHAPE, PseudoQRecipe
from zoo_pseudo_q.starting import pretrained

Item = tuple[Sample, Sequence[Expression]]
"""An image with some of its expressions, which share one pass through the image encoder."""


class Batch(NamedTuple):
    canvases: Tensor
    ids: Tensor
    """Like the rest, it has a row for each expression."""
    images: Tensor
    """Places in `canvases`."""
    targets: Tensor
    shares: Tensor
    """Of the loss. Each image has the same share."""


def box_losses(outputs: Tensor, targets: Tensor) -> dict[str, Tensor]:
    """One value for each row of centres and sizes."""
    _, generalised = paired_overlaps(corners(outputs, (1, 1)), corners(targets, (1, 1)))
    return {"L1": (outputs - targets).abs().sum(dim=1), "GIoU": 1 - generalised}


class Learner(nn.Module):
    """The network with its losses. The ResNet's stem and first stage always stay as they are."""

    def __init__(self, grounder: Network, *, frozen: bool) -> None:
        """`frozen` trains the matcher alone."""
        super().__init__()
        self.grounder, backbone = grounder, grounder.image.backbone
        self.fixed: list[nn.Module] = [backbone.conv1, backbone.layer1]
        self.unfolded: dict[str, Tensor] = {}
        if frozen:
            self.fixed = [grounder.image, grounder.text]
            self.unfolded = grounder.image.state_dict(prefix="image.")
            fold_norms(backbone)
        for part in self.fixed:
            part.requires_grad_(False)
        grounder.match.cross_module.lang_att.key.bias.requires_grad_(False)  # It has no effect.
        grounder.image.to(memory_format=torch.channels_last)

    def train(self, mode: bool = True) -> "Learner":
        super().train(mode)
        for part in self.fixed:
            part.eval()
        return self

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        image = (tensor.index_select(0, batch.images) for tensor in self.grounder.image(batch.canvases))
        (outputs,) = self.grounder.match(*image, *self.grounder.text(batch.ids))
        return {
            name: (loss * batch.shares).sum() for name, loss in box_losses(outputs, batch.targets).items()
        }

    def tensors(self) -> dict[str, Tensor]:
        """With the norms apart from their convolutions."""
        own = self.grounder.state_dict()
        if not self.unfolded:
            return own
        return {name: one for name, one in own.items() if not name.startswith("image.")} | self.unfolded


class PseudoQTrainer(Trainer[PseudoQRecipe]):
    network: Learner

    def __init__(
        self, entry: Entry, recipe: PseudoQRecipe, dataset: Dataset, start: Checkpoint | None
    ) -> None:
        super().__init__(entry, recipe, dataset, start)
        if not dataset.is_referring:
            raise UsageError(
                f"{entry.name} learns from referring expressions, and {dataset.path} has classes. "
                "`zoo pseudo` writes expressions for its images."
            )
        self._items = [(sample, shown) for sample in dataset.samples if (shown := _shown(sample))]
        if not self._items:
            raise DataError(f"{dataset.path} has no expression whose box is within its image.")
        self.design = Design.of(entry)
        if not start:
            self.design = replace(self.design, **{name: getattr(recipe, name) for name in SHAPE})
        self._tokenizer_file = (start and start.tokenizer_file) or obtain_tokenizer(entry)
        tokenizer = parse_tokenizer(self._tokenizer_file.read_text(encoding="utf-8"))
        self._prompter = Prompter(tokenizer, self.design.template)
        self._announce()
        grounder = weights.load(start, recipe.dropout) if start else pretrained(self.design, recipe.dropout)
        self.network = Learner(grounder, frozen=not recipe.pretrained_rate)

    @classmethod
    def default_recipe(cls, entry: Entry) -> PseudoQRecipe:
        return PRESETS["paper" if torch.cuda.is_available() else "light"]

    def batches(self, random: np.random.Generator) -> list[list[Item]]:
        items: list[Item] = []
        for sample, expressions in self._items:
            groups = -(-len(expressions) // self.recipe.expressions)
            for rows in np.array_split(random.permutation(len(expressions)), groups):
                items.append((sample, [expressions[row] for row in rows]))
        batches = shuffled_batches(range(len(items)), self.recipe.batch_size, random)
        return [[items[row] for row in batch] for batch in batches]

    def load(self, items: Sequence[Item], randoms: Sequence[np.random.Generator]) -> Batch:
        views = [self._view(*item, random) for item, random in zip(items, randoms, strict=True)]
        counts = np.array([len(view.texts) for view in views])
        arrays = (
            np.stack([view.canvas for view in views]),
            np.stack([self._prompter(text) for view in views for text in view.texts]),
            np.arange(len(views)).repeat(counts),
            np.concatenate([view.targets for view in views]),
            (1 / counts / len(views)).repeat(counts).astype(np.float32),
        )
        return Batch(*map(torch.from_numpy, arrays))

    def optimizer(self) -> torch.optim.Optimizer:
        recipe, grounder = self.recipe, self.network.grounder
        rates = {grounder.match: 1} | dict.fromkeys((grounder.image, grounder.text), recipe.pretrained_rate)
        groups = [
            {"params": [p for p in part.parameters() if p.requires_grad], "lr": recipe.learning_rate * rate}
            for part, rate in rates.items()
            if rate
        ]
        return torch.optim.AdamW(groups, weight_decay=recipe.weight_decay, fused=True)

    def tensors(self) -> Mapping[str, Tensor]:
        return weights.in_authors_layout(self.network.tensors())

    def settings(self) -> Mapping[str, object]:
        return {"options": asdict(self.design)}

    def files(self) -> Mapping[str, Path]:
        return {"tokenizer.json": self._tokenizer_file}

    def _view(self, sample: Sample, expressions: Sequence[Expression], random: np.random.Generator) -> View:
        side, size = self.design.size, (sample.width, sample.height)
        image = self.image(sample, side)
        boxes = clip(np.array([one.box for one in expressions], float), size) / (size * 2) * (image.size * 2)
        texts = [one.text for one in expressions]
        if self.recipe.augment:
            return random_view(image, texts, boxes, side, random)
        return plain_view(image, texts, boxes, side)

    def _announce(self) -> None:
        design, encoders = self.design, "trained too" if self.recipe.pretrained_rate else "frozen"
        note(
            f"Preset {self.recipe.preset}: size {design.size}, {design.text_layers} text layers and "
            f"{design.joint_layers} joint ones{', as in the model to start from' if self.start else ''}; "
            f"the image and text encoders are {encoders}."
        )
        texts = [one.text for _, expressions in self._items for one in expressions]
        if long := sum(not self._prompter.fits(text) for text in texts):
            note(
                f"{long:,} of {len(texts):,} expressions are over {self._prompter.room} tokens, and are cut."
            )


def _shown(sample: Sample) -> list[Expression]:
    """The model always points at something, so it learns nothing from what is absent."""
    size = sample.width, sample.height
    return [
        one for one in sample.expressions if one.box and area(clip(np.array([one.box], float), size)).all()
    ]
