"""MDETR (Kamath et al., 2021)."""

from zoo.plugin import Ability, Family, Scoring, hookimpl

ZOO_INTERFACE = 1


@hookimpl
def zoo_families() -> list[Family]:
    return [
        Family(
            name="mdetr",
            model="zoo_mdetr.model:Mdetr",
            abilities={Ability.OPEN_VOCABULARY, Ability.CAPTIONS},
            scoring=Scoring.PER_PHRASE,
            assumes_presence=True,
            needs=(),
            state_keys=("model_ema", "model"),
            defaults={"threshold": 0.7, "tokenizer": "FacebookAI/roberta-base"},
        )
    ]
