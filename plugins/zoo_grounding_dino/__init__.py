"""Grounding DINO (Liu et al., 2023), with MM-Grounding-DINO and LLMDet."""

from zoo.plugin import PROCESSOR_AND_TOKENIZER, Ability, Family, Scoring, hookimpl

ZOO_INTERFACE = 1


@hookimpl
def zoo_families() -> list[Family]:
    return [
        Family(
            name="grounding-dino",
            model="zoo_grounding_dino.model:GroundingDino",
            abilities={Ability.OPEN_VOCABULARY},
            scoring=Scoring.JOINT,
            model_types=("grounding-dino", "mm-grounding-dino"),
            needs=PROCESSOR_AND_TOKENIZER,
            defaults={"threshold": 0.3},
        )
    ]
