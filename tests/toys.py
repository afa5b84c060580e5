"""A detector of pure colours, whose right answers are known, and plugins made from it."""

import os
import sys
from dataclasses import replace
from importlib.metadata import EntryPoint
from types import ModuleType

import numpy as np
from PIL import Image, ImageColor

from support import ROOT
from zoo.catalogue import Catalogue
from zoo.loading import load_checkpoint
from zoo.obtaining import obtain
from zoo.plugin import Ability, Answer, Candidates, Family, MaskLogits, Model, Scoring, hookimpl
from zoo.registry import discover
from zoo.runtimes.choice import Choice

_GRID = 4
_TOY_PLUGIN = """
from pathlib import Path
from zoo.plugin import Ability, Family, Scoring, hookimpl

ZOO_INTERFACE = 1
ABILITIES = {
    "Colours": {Ability.OPEN_VOCABULARY},
    "Primaries": {Ability.FIXED_CLASSES},
    "Talkative": {Ability.OPEN_VOCABULARY, Ability.CAPTIONS, Ability.MASKS, Ability.QUESTIONS},
    "Mapmaker": {Ability.OPEN_VOCABULARY, Ability.MASKS, Ability.SEGMENTATION},
    "Filler": {Ability.BOX_MASKS},
}

@hookimpl
def zoo_families():
    return [
        Family(name=name.lower(), model=f"toys:{name}", abilities=abilities, scoring=Scoring.INDEPENDENT)
        for name, abilities in ABILITIES.items()
    ]

@hookimpl
def zoo_catalogue():
    return Path(__file__).with_name("zoo.toml")
"""


class Colours(Model):
    """One box for each cell of a grid, scored by how near its mean is to the phrase's colour."""

    def detect(self, image, phrases):
        means = np.asarray(image.resize((_GRID, _GRID), Image.Resampling.BOX), float).reshape(-1, 1, 3)
        wanted = np.array([self.colour(phrase) for phrase in phrases])
        cells = np.array([[x, y, x + 1, y + 1] for y in range(_GRID) for x in range(_GRID)]) / _GRID
        return Candidates(cells * (image.size * 2), np.exp(-np.abs(means - wanted).sum(axis=2) / 200))

    def colour(self, phrase):
        if phrase in ImageColor.colormap:
            return ImageColor.getrgb(phrase)
        return np.random.default_rng(list(phrase.encode())).integers(256, size=3)


class Primaries(Colours):
    classes = ("red", "lime", "blue")


class Talkative(Colours):
    """With every ability. A cell's mask is its upper half, and the answer is the first cell's colour."""

    abilities = frozenset({Ability.OPEN_VOCABULARY, Ability.CAPTIONS, Ability.MASKS, Ability.QUESTIONS})

    def detect(self, image, phrases):
        return replace(super().detect(image, phrases), masks=self.upper_halves)

    def upper_halves(self, rows, size):
        width, height = size[0] // _GRID, size[1] // _GRID
        for y, x in (divmod(row, _GRID) for row in rows):
            mask = np.zeros(size[::-1], bool)
            mask[y * height : y * height + height // 2, x * width : (x + 1) * width] = True
            yield mask

    def match_caption(self, features, caption, spans, size):
        phrases = [caption[start:end].lower().split() for start, end in spans]
        colours = [
            next((word for word in words if word in ImageColor.colormap), words[-1]) for words in phrases
        ]
        return self.match(features, colours, [size])[0]

    def answer_question(self, features, question, size):
        names = ["red", "lime", "blue", "white"]
        scores = self.match(features, names, [size])[0].scores[0]
        best = names[scores.argmax()]
        return Answer(best, scores.max(), self.match(features, [best], [size])[0])


class Mapmaker(Colours):
    """A cell's mask is the cell."""

    abilities = frozenset({Ability.OPEN_VOCABULARY, Ability.MASKS, Ability.SEGMENTATION})
    logits = np.kron(np.eye(_GRID**2).reshape(-1, _GRID, _GRID), np.ones((25, 25))) * 20 - 10

    def detect(self, image, phrases):
        return replace(super().detect(image, phrases), masks=MaskLogits(lambda rows: self.logits[rows]))


class Filler(Model):
    """It finds nothing. A box's mask is what has the colour of its centre, within the box."""

    abilities = frozenset({Ability.BOX_MASKS})

    def mask_boxes(self, features, text, boxes, phrases, size):
        pixels = features[0][0]

        def fill(rows, original):
            for x0, y0, x1, y1 in boxes[rows].round().astype(int):
                mask, patch = np.zeros(size[::-1], bool), pixels[y0:y1, x0:x1]
                if patch.size:
                    mask[y0:y1, x0:x1] = (patch == patch[len(patch) // 2, patch.shape[1] // 2]).all(axis=2)
                yield np.asarray(Image.fromarray(mask).resize(original))

        return fill


def painted(size=(400, 200), **cells):
    """A white image with cells of the grid filled, as in painted(red=(0, 1))."""
    image = Image.new("RGB", size, "white")
    width, height = size[0] // _GRID, size[1] // _GRID
    for colour, (x, y) in cells.items():
        image.paste(colour, (x * width, y * height, (x + 1) * width, (y + 1) * height))
    return image


def catalogue_of(model_class, folder, settings="", **declared):
    """A catalogue whose one plugin has the model `toy`."""
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text("{}")
    (folder / "model.safetensors").write_text(model_class.__name__)
    (folder / "toy.toml").write_text(f'[models.toy]\nfamily = "toy"\npath = "."\nthreshold = 0.9\n{settings}')
    ability = Ability.FIXED_CLASSES if model_class.classes else Ability.OPEN_VOCABULARY
    family = Family(
        name="toy",
        model=f"{model_class.__module__}:{model_class.__name__}",
        **{
            "abilities": getattr(model_class, "abilities", {ability}),
            "scoring": Scoring.INDEPENDENT,
            **declared,
        },
    )
    module = sys.modules["toy_plugin"] = ModuleType("toy_plugin")
    module.ZOO_INTERFACE = 1
    module.zoo_families = hookimpl(lambda: [family])
    module.zoo_catalogue = hookimpl(lambda: folder / "toy.toml")
    return Catalogue(discover([EntryPoint("toy", "toy_plugin", "zoo")]))


def load(model_class, folder, settings="", precision="auto", **declared):
    checkpoint = obtain(catalogue_of(model_class, folder, settings, **declared)["toy"])
    return load_checkpoint(checkpoint, Choice.of("cpu", "auto", precision))


def install(site, name, source, catalogue=None):
    """Lay out a plugin in `site` as pip would."""
    info = site / f"zoo_{name}-1.0.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: zoo-{name}\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(f"[zoo]\n{name} = zoo_{name}\n")
    (site / f"zoo_{name}").mkdir()
    (site / f"zoo_{name}" / "__init__.py").write_text(source)
    (site / f"zoo_{name}" / "zoo.toml").write_text(catalogue or "")


def install_plain(site, name, *, family=None, model=None, interface=1, model_class="Colours", declared=""):
    target = model_class if ":" in model_class else f"toys:{model_class}"
    family = family or name
    source = f"""
from pathlib import Path
from zoo.plugin import Ability, Family, Scoring, hookimpl

ZOO_INTERFACE = {interface}

@hookimpl
def zoo_families():
    traits = {{"abilities": {{Ability.OPEN_VOCABULARY}}, "scoring": Scoring.INDEPENDENT}}
    return [Family(name="{family}", model="{target}", **traits, {declared})]

@hookimpl
def zoo_catalogue():
    return Path(__file__).with_name("zoo.toml")
"""
    install(site, name, source, f'[models.{model or name}]\nfamily = "{family}"\nrepo = "example/{name}"\n')


def toy_weights(folder, size=10):
    folder.mkdir(parents=True)
    (folder / "config.json").write_text("{}")
    (folder / "model.safetensors").write_bytes(bytes(size))
    return folder


def install_toys(site, more=""):
    """A plugin with a model of each toy, named in lower case. Gives the variables that make it installed."""
    weights = toy_weights(site / "weights")
    catalogue = "".join(
        f'[models.{name}]\nfamily = "{name}"\npath = "{weights}"\nthreshold = 0.9\nlicence = "CC0"\n'
        for name in ("colours", "primaries", "talkative", "mapmaker", "filler")
    )
    install(site, "toy", _TOY_PLUGIN, catalogue + more)
    paths = [site, ROOT / "tests", *filter(None, [os.environ.get("PYTHONPATH")])]
    (site / "zoo.toml").write_text('mask_provider = "filler"')
    return {"PYTHONPATH": os.pathsep.join(map(str, paths)), "ZOO_CONFIG": site / "zoo.toml"}
