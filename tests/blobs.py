"""A detector of patches of colour, which like a real one sees a small, square copy of the image."""

import os
import time
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageColor, ImageDraw
from scipy import ndimage

import toys
from zoo.plugin import Ability, Candidates, Model, StagedModel

_COLOURS = np.array([(255, 0, 0), (0, 255, 0), (0, 0, 255)])
_FEWEST_PIXELS = 9
SETTINGS = 'threshold = 0.5\nmeasured_precisions = ["bfloat16"]\n'


class Blobs(StagedModel):
    """A larger patch scores higher. Its mask is the patch. It has no stages, so it needs no torch."""

    resolution = 200
    abilities = frozenset({Ability.OPEN_VOCABULARY, Ability.MASKS})

    def __init__(self, checkpoint, runtime):
        Model.__init__(self, checkpoint, runtime)

    def prepare(self, image):
        return np.asarray(image.resize((self.resolution,) * 2, Image.Resampling.NEAREST))

    def match(self, features, text, sizes):
        if folder := os.environ.get("BLOBS_CALLS"):
            with Path(folder, str(os.getpid())).open("a") as calls:
                calls.write("." * len(sizes))
        if os.environ.get("BLOBS_CRASH"):
            os._exit(1)
        time.sleep(float(os.environ.get("BLOBS_SECONDS", 0)))
        return [self.find(pixels, text, size) for pixels, size in zip(features[0], sizes, strict=True)]

    def find(self, pixels, phrases, size):
        wanted = np.array([_colour(phrase) for phrase in phrases])
        boxes, scores, patches = [], [], []
        for colour in _COLOURS:
            numbered, _ = ndimage.label(np.abs(pixels - colour.astype(np.int16)).sum(axis=2) < 200)
            for number, (rows, columns) in enumerate(ndimage.find_objects(numbered), 1):
                if (patch := numbered == number).sum() >= _FEWEST_PIXELS:
                    boxes.append([columns.start, rows.start, columns.stop, rows.stop])
                    scores.append((wanted == colour).all(axis=1) * (0.6 + 0.39 * patch.mean() ** 0.5))
                    patches.append(Image.fromarray(patch))

        def masks(rows, size):
            return (np.asarray(patches[row].resize(size, Image.Resampling.NEAREST)) for row in rows)

        return Candidates(np.reshape(boxes, (-1, 4)) / self.resolution * (size * 2), np.array(scores), masks)


def _colour(phrase):
    """Any other phrase than "lime" and "blue" finds what is red."""
    return ImageColor.getrgb(phrase if phrase in ("lime", "blue") else "red")


def scene(size=(200, 200), **boxes):
    """A white image with patches, as in scene(red=[(0, 0, 20, 10)])."""
    image = Image.new("RGB", size, "white")
    for colour, places in boxes.items():
        for box in places:
            image.paste(colour, tuple(box))
    return image


def ring_and_dot():
    image = scene()
    canvas = ImageDraw.Draw(image)
    canvas.ellipse((20, 30, 140, 170), "red")
    canvas.ellipse((60, 70, 100, 120), "white")
    canvas.rectangle((160, 20, 179, 39), "blue")
    return image


def moving_box(number):
    return [10 + number % 100, 20, 50 + number % 100, 60]


def write_video(path, count, size=(200, 100), rate=10, rotation=None, hflip=False, **options):
    """A red square that moves a pixel to the right in each frame."""
    with av.open(str(path), "w", options=options) as container:
        codec = {"crf": "12", "preset": "ultrafast", "bf": "2"}
        stream = container.add_stream("libx264", rate, codec, width=size[0], height=size[1])
        if rotation is not None:
            stream.set_display_rotation(rotation, hflip=hflip)
        for number in range(count):
            container.mux(stream.encode(av.VideoFrame.from_image(scene(size, red=[moving_box(number)]))))
        container.mux(stream.encode())
    return path


def install(site):
    """The models `blobs` and `other-blobs`, for a process that has `site` and this folder on its path."""
    toys.install_plain(site, "blobs", model_class="blobs:Blobs")
    package, catalogue = site / "zoo_blobs", ""
    for name in ("blobs", "other-blobs"):
        (package / name).mkdir()
        (package / name / "config.json").write_text("{}")
        (package / name / "model.safetensors").write_text(name)
        catalogue += f'[models.{name}]\nfamily = "blobs"\npath = "{name}"\n{SETTINGS}'
    (package / "zoo.toml").write_text(catalogue)
    source = (package / "__init__.py").read_text()
    (package / "__init__.py").write_text(
        source.replace("OPEN_VOCABULARY}", "OPEN_VOCABULARY, Ability.MASKS}")
    )
    return os.pathsep.join(filter(None, [str(site), str(Path(__file__).parent), os.getenv("PYTHONPATH")]))
