"""DETR (Carion et al., 2020) as a plugin. Every `zoo` command imports this file, so it stays light."""

from pathlib import Path

from zoo.plugin import PROCESSOR, Ability, Family, Scoring, hookimpl

ZOO_INTERFACE = 1


@hookimpl
def zoo_families() -> list[Family]:
    return [
        Family(
            name="detr",
            model="zoo_detr.model:Detr",
            abilities={Ability.FIXED_CLASSES},
            scoring=Scoring.INDEPENDENT,
            model_types=("detr",),
            needs=PROCESSOR,
            defaults={"threshold": 0.7, "nms_iou": 0.7},
        )
    ]


@hookimpl
def zoo_catalogue() -> Path:
    return Path(__file__).with_name("zoo.toml")
