"""GLIP (Li et al., 2022)."""

from zoo.plugin import Ability, Family, Scoring, hookimpl

ZOO_INTERFACE = 1


@hookimpl
def zoo_families() -> list[Family]:
    return [
        Family(
            name="glip",
            model="zoo_glip.model:Glip",
            abilities={Ability.OPEN_VOCABULARY, Ability.CAPTIONS},
            scoring=Scoring.JOINT,
            needs=(),
            state_keys=("model",),
            defaults={"threshold": 0.5, "nms_iou": 0.6, "tokenizer": "google-bert/bert-base-uncased"},
        )
    ]
