"""Pseudo-Q's grounding model (Jiang et al., 2022)."""

from zoo.plugin import Ability, Family, Scoring, hookimpl

ZOO_INTERFACE = 1


@hookimpl
def zoo_families() -> list[Family]:
    return [
        Family(
            name="pseudo-q",
            model="zoo_pseudo_q.model:PseudoQ",
            trainer="zoo_pseudo_q.trainer:PseudoQTrainer",
            abilities={Ability.OPEN_VOCABULARY, Ability.TRAINING},
            scoring=Scoring.PER_PHRASE,
            assumes_presence=True,
            gives_confidence=False,
            needs=(),
            state_keys=("model",),
            defaults={
                "threshold": 0,
                "whole_expressions": True,
                "tokenizer": "google-bert/bert-base-uncased",
            },
        )
    ]
