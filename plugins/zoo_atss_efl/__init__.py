"""ATSS with the Equalized Focal Loss (Li et al., 2022)."""

from zoo.plugin import Ability, Family, Scoring, hookimpl
from zoo_atss_efl.lvis import lvis_classes

ZOO_INTERFACE = 1


@hookimpl
def zoo_families() -> list[Family]:
    synonyms = {name: others for name, others in lvis_classes().items() if others}
    return [
        Family(
            name="atss-efl",
            model="zoo_atss_efl.model:AtssEfl",
            trainer="zoo_atss_efl.trainer:AtssTrainer",
            abilities={Ability.FIXED_CLASSES, Ability.TRAINING},
            scoring=Scoring.INDEPENDENT,
            english_only=False,  # It reads no text, and users name their classes in any language.
            needs=(),
            state_keys=("model", "state_dict"),
            defaults={"threshold": 0.3, "nms_iou": 0.5, "synonyms": synonyms},
        )
    ]
