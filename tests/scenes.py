"""A detector of staged scenes that, like a real one, sees nouns and skims the rest of a phrase."""

import numpy as np
from PIL import Image

from zoo.plugin import Candidates, Limits, Model
from zoo.query.words import meanings, singular

SCENES = []
SIZE = (1000, 600)


def stage(*things):
    """An image that stands for the things, each a description and a box."""
    SCENES.append(things)
    return Image.new("RGB", SIZE, (*divmod(len(SCENES) - 1, 256), 0))


class Skimmer(Model):
    """Any noun of the phrase lights its boxes. A wrong attribute costs a little, and the right one gains."""

    asked = []  # noqa: RUF012  Tests read what the core asked.

    def detect(self, image, phrases):
        self.asked.append(tuple(phrases))
        high, low, _ = image.getpixel((0, 0))
        things = SCENES[high * 256 + low]
        scores = [[self.score(described, phrase) for phrase in phrases] for described, _ in things]
        return Candidates(np.array([box for _, box in things], float), np.array(scores))

    def score(self, described, phrase):
        *traits, noun = described.split()
        words = {singular(word) for word in phrase.split()}
        if noun not in words:
            return 0.01
        attributes = words & {*meanings("colour"), *meanings("material")}
        return 0.95 if words & set(traits) else 0.6 if attributes else 0.8


class Shifting(Skimmer):
    """Each pass has its boxes in another order and a little moved, and takes few phrases."""

    limits = Limits(queries_per_pass=12)

    def detect(self, image, phrases):
        found = super().detect(image, phrases)
        random = np.random.default_rng(list("".join(phrases).encode()))
        order = random.permutation(len(found.boxes))
        return Candidates(
            found.boxes[order] + random.uniform(-0.4, 0.4, found.boxes.shape), found.scores[order]
        )


class Classes(Skimmer):
    classes = ("car", "cup", "dog", "helmet", "person", "table", "zebra")
