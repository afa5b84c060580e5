"""OpenSeeD (Zhang et al., 2023)."""

from zoo.plugin import Ability, Family, Scoring, hookimpl

ZOO_INTERFACE = 1


@hookimpl
def zoo_families() -> list[Family]:
    return [
        Family(
            name="openseed",
            model="zoo_openseed.model:OpenSeed",
            abilities={Ability.OPEN_VOCABULARY, Ability.MASKS, Ability.SEGMENTATION, Ability.BOX_MASKS},
            scoring=Scoring.JOINT,
            needs=(),
        )
    ]
