"""OmDet-Turbo (Zhao et al., 2024)."""

from zoo.plugin import PROCESSOR_AND_TOKENIZER, Ability, Family, Scoring, hookimpl

ZOO_INTERFACE = 1


@hookimpl
def zoo_families() -> list[Family]:
    return [
        Family(
            name="omdet",
            model="zoo_omdet.model:OmDet",
            abilities={Ability.OPEN_VOCABULARY},
            scoring=Scoring.JOINT,
            model_types=("omdet-turbo",),
            needs=PROCESSOR_AND_TOKENIZER,
            defaults={"threshold": 0.3},
        )
    ]
