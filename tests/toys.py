"""A detector of pure colours, whose right answers are known, and plugins made from it."""

import sys
from importlib.metadata import EntryPoint
from types import ModuleType

import numpy as np
from PIL import Image, ImageColor

from zoo.catalogue import Catalogue
from zoo.checkpoint import obtain
from zoo.loading import load_checkpoint
from zoo.plugin import Ability, Candidates, Family, Model, Scoring, hookimpl
from zoo.registry import discover
from zoo.runtimes.choice import Choice

_GRID = 4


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
        **{"abilities": {ability}, "scoring": Scoring.INDEPENDENT, **declared},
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


def install_plain(site, name, *, family=None, model=None, interface=1):
    family = family or name
    source = f"""
from pathlib import Path
from zoo.plugin import Ability, Family, Scoring, hookimpl

ZOO_INTERFACE = {interface}

@hookimpl
def zoo_families():
    abilities = {{Ability.OPEN_VOCABULARY}}
    return [Family(name="{family}", model="toys:Colours", abilities=abilities, scoring=Scoring.INDEPENDENT)]

@hookimpl
def zoo_catalogue():
    return Path(__file__).with_name("zoo.toml")
"""
    install(site, name, source, f'[models.{model or name}]\nfamily = "{family}"\nrepo = "example/{name}"\n')
