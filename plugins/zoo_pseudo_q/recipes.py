"""How the model is trained: as in the paper, or in a way that a CPU can finish."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from zoo.train import Recipe
from zoo_pseudo_q.design import Design

SHAPE = ("size", "text_layers", "joint_layers")
"""The settings that a new model takes into its `Design`."""


@dataclass(frozen=True, kw_only=True)
class PseudoQRecipe(Recipe):
    """docs/pseudo-q.md describes the fields."""

    preset: str = "paper"
    size: int = Design.size
    text_layers: int = Design.text_layers
    joint_layers: int = Design.joint_layers
    pretrained_rate: float = 0.1
    expressions: int = 1
    dropout: float = 0.1
    augment: bool = True

    def changed(self, settings: Mapping[str, Any]) -> Any:
        """The other settings apply on top of the preset."""
        return Recipe.changed(PRESETS.get(str(settings.get("preset")).strip(), self), settings)

    def check(self) -> None:
        super().check()
        self.require("preset", self.preset in PRESETS, " or ".join(PRESETS))
        self.require("expressions", self.expressions > 0, "above 0")
        self.require("dropout", self.dropout < 1, "below 1")
        for rule in Design(**{name: getattr(self, name) for name in SHAPE}).rules():
            self.require(*rule)


PRESETS = {
    "paper": PseudoQRecipe(epochs=10, batch_size=256, pass_size=16, learning_rate=2.5e-4),
    "light": PseudoQRecipe(
        preset="light",
        epochs=10,
        min_steps=300,
        batch_size=4,
        learning_rate=2.5e-4,
        warmup=0.05,
        clip=1.0,
        validations=2,
        size=256,
        text_layers=3,
        joint_layers=2,
        pretrained_rate=0.0,
        expressions=6,
        dropout=0.0,
    ),
}
