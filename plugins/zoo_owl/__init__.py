"""OWL-ViT and OWLv2 (Minderer et al., 2022 and 2023)."""

from zoo.plugin import PROCESSOR_AND_TOKENIZER, Ability, Family, Scoring, hookimpl

ZOO_INTERFACE = 1


@hookimpl
def zoo_families() -> list[Family]:
    return [
        Family(
            name="owl",
            model="zoo_owl.model:Owl",
            abilities={Ability.OPEN_VOCABULARY},
            scoring=Scoring.INDEPENDENT,
            model_types=("owlvit", "owlv2"),
            needs=PROCESSOR_AND_TOKENIZER,
            defaults={"threshold": 0.1, "prompt": "a photo of a {}"},
        )
    ]
