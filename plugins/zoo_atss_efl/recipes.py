"""How the detector is trained. An entry's option `recipe` names one of `RECIPES`."""

from dataclasses import dataclass

from zoo.train import Recipe

OPTIMIZERS = ("sgd", "adamw")
LOSSES = ("efl", "focal")


@dataclass(frozen=True, kw_only=True)
class AtssRecipe(Recipe):
    """docs/atss-efl.md describes the fields."""

    loss: str = "efl"
    optimizer: str = "sgd"
    backbone_weights: str = ""
    backbone_rate: float = 1.0
    prior: float = 0.001
    repeat_threshold: float = 0.001
    longer_epochs: bool = True
    empty_images: bool = False
    size: int = 0
    zooms: tuple[float, ...] = (0.8, 0.84, 0.88, 0.92, 0.96, 1.0)
    crop: float = 0.0
    flip: bool = True
    turn: bool = False
    colour: float = 0.0

    def check(self) -> None:
        super().check()
        self.require("loss", self.loss in LOSSES, " or ".join(LOSSES))
        self.require("optimizer", self.optimizer in OPTIMIZERS, " or ".join(OPTIMIZERS))
        self.require("prior", 0 < self.prior < 1, "between 0 and 1")
        self.require("repeat_threshold", self.repeat_threshold <= 1, "at most 1")
        self.require("size", self.size == 0 or 64 <= self.size <= 4096, "from 64 to 4096")
        self.require("zooms", bool(self.zooms) and 0 < min(self.zooms) <= max(self.zooms) <= 8, "from 0 to 8")
        self.require("crop", self.crop <= 4, "at most 4")
        self.require("colour", self.colour < 1, "below 1")


RECIPES = {
    "paper": AtssRecipe(
        epochs=24,
        batch_size=16,
        pass_size=2,
        learning_rate=0.02,
        warmup=1 / 24,
        drops=(16 / 24, 22 / 24),
        clip=35.0,
    ),
    "light": AtssRecipe(
        epochs=26,
        min_steps=500,
        batch_size=4,
        optimizer="adamw",
        learning_rate=0.001,
        backbone_rate=0.5,
        weight_decay=0.05,
        warmup=0.08,
        clip=10.0,
        validations=4,
        prior=0.01,
        repeat_threshold=0.5,
        longer_epochs=False,
        empty_images=True,
        zooms=(0.75, 0.82, 0.9, 1.0, 1.1, 1.2, 1.3),
        crop=5 / 6,
        colour=0.2,
    ),
}
