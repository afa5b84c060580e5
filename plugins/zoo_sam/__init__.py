"""SAM 2.1 (Ravi et al., 2024), which makes masks for the boxes of other models."""

from zoo.plugin import PROCESSOR, Ability, Family, Scoring, hookimpl

ZOO_INTERFACE = 1


@hookimpl
def zoo_families() -> list[Family]:
    return [
        Family(
            name="sam",
            model="zoo_sam.model:Sam",
            abilities={Ability.BOX_MASKS},
            scoring=Scoring.INDEPENDENT,
            model_types=("sam2", "sam2_video"),
            needs=PROCESSOR,
        )
    ]
