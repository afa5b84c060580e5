"""Every built-in family passes `zoo.testing`, and deliberately wrong plugins fail it."""

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

import toys
import zoo.testing
from support import ROOT, STANDINS
from toys import Colours, Primaries, Talkative
from zoo.catalogue import Catalogue
from zoo.config import read_config
from zoo.nn import example_pixels
from zoo.plugin import Ability, Candidates, Scoring, Stage, StagedModel, to_numpy
from zoo.testing import ConformanceError, Example

CUDA = "passed" if torch.backends.cuda.is_built() else "skipped: this PyTorch was built without CUDA"
EXTRAS = {"captions", "masks", "questions"}


def skipped(outcomes):
    assert outcomes.pop("cuda") == CUDA
    return {name for name, outcome in outcomes.items() if outcome != "passed"}


def test_owlvit(needs_hub):
    assert skipped(zoo.testing.check("owlvit-b32")) == EXTRAS


@pytest.mark.parametrize("kind", STANDINS)
def test_standins(standin, kind):
    assert skipped(zoo.testing.check(standin(kind)[0], trained=False)) == {"location", "presence", *EXTRAS}


def test_no_built_in_family_is_left_out():
    families = {settings["family"] for settings in read_config(ROOT / "zoo.toml").models.values()}
    types = {kind.replace("omdet", "omdet-turbo") for kind in STANDINS}
    for name in families:
        if not types & set(Catalogue().families[name].model_types):  # A port, which has tests of its own.
            files = ROOT.glob(f"tests/test_{name.replace('-', '_')}*.py")
            assert any("testing.check(" in path.read_text() for path in files)


def changed(name, change):
    def detect(self, image, phrases):
        found = Colours.detect(self, image, phrases)
        return Candidates(*change(found.boxes, found.scores, image))

    globals()[name] = type(name, (Colours,), {"detect": detect, "__module__": __name__})
    return globals()[name]


class GivesATuple(Colours):
    def detect(self, image, phrases):
        return np.zeros((1, 4)), np.zeros((1, len(phrases)))


class KeepsScores(Colours):
    best = 0

    def detect(self, image, phrases):
        found = super().detect(image, phrases)
        earlier, self.best = self.best, found.scores.mean()
        return Candidates(found.boxes, (found.scores + earlier) / 2)


class KeepsFirstImage(Colours):
    image = None

    def detect(self, image, phrases):
        self.image = self.image or image
        return super().detect(self.image.resize(image.size), phrases)


class KeepsCurrentImage(Colours):
    def encode_images(self, pixels):
        self.pixels = pixels
        return []

    def match(self, features, text, sizes):
        return super().match([self.pixels], text, sizes)


class MixesTheBatch(Colours):
    def encode_images(self, pixels):
        return [pixels[::-1]]


class TurnsItsMasks(Talkative):
    def upper_halves(self, rows, size):
        return (mask.T for mask in super().upper_halves(rows, size))


class CutsItsList(Colours):
    def detect(self, image, phrases):
        return super().detect(image, [phrase if n < 20 else "red" for n, phrase in enumerate(phrases)])


class CutsText(Colours):
    def colour(self, phrase):
        return super().colour(phrase[:20])


class Right(nn.Module):
    def forward(self, pixels):
        return (pixels.float() * 1,)


class LeavesATensorBehind(Right):
    def forward(self, pixels):
        return (pixels.float() * torch.ones(3),)


class Waits(Right):
    def forward(self, pixels):
        return (pixels.float() * (1 if pixels.sum().item() else 0),)


class Staged(StagedModel, Colours):
    stage, sides, to_host = Right, ((4, 5), (7, 6)), staticmethod(to_numpy)

    def build_stages(self):
        return {"image": Stage(self.stage(), [[example_pixels(*sides)] for sides in self.sides])}

    def encode_images(self, pixels):
        return self.run("image", pixels)

    def match(self, features, text, sizes):
        return [self.detect(Image.fromarray(row.astype(np.uint8)), text) for row in self.to_host(features[0])]


class OnTheCpu(Staged):
    stage = LeavesATensorBehind


class Synchronises(Staged):
    stage = Waits


class ReadsTheDevice(Staged):
    to_host = staticmethod(np.asarray)


class OneSize(Staged):
    sides = ((4, 5),)


class ForgetsItsInputs(Colours):
    def __init__(self, checkpoint, runtime):
        super().__init__(checkpoint, runtime)
        self.network = runtime.place(nn.PReLU())

    def detect(self, image, phrases):
        found = super().detect(image, phrases)
        return Candidates(found.boxes, self.network(torch.tensor(found.scores, dtype=torch.float32)))


def on_cuda(*values):
    return pytest.param(*values, marks=pytest.mark.skipif(CUDA != "passed", reason=CUDA))


class DropsAMask(toys.Filler):
    def mask_boxes(self, features, text, boxes, phrases, size):
        return lambda rows, original: [np.zeros(original[::-1], bool)]


class KeepsItsImage(toys.Filler):
    earlier = np.zeros((999, 999, 3))

    def mask_boxes(self, features, text, boxes, phrases, size):
        pixels, self.earlier = self.earlier, np.resize(features[0][0], (999, 999, 3))
        return super().mask_boxes([[pixels]], text, boxes, phrases, size)


class SwapsItsBoxes(toys.Filler):
    def mask_boxes(self, features, text, boxes, phrases, size):
        return super().mask_boxes(features, text, boxes[::-1], phrases, size)


WRONG = [
    (Colours, {"abilities": {Ability.OPEN_VOCABULARY, Ability.BOX_MASKS}}, "implement mask_boxes"),
    (Talkative, {"abilities": {*Talkative.abilities, Ability.SEGMENTATION}}, "must be a MaskLogits"),
    (toys.Mapmaker, {"abilities": toys.Mapmaker.abilities - {Ability.MASKS}}, "declare Ability.MASKS"),
    (DropsAMask, {}, "one mask for each box"),
    (KeepsItsImage, {}, "changed with another request"),
    (changed("Swapped", lambda b, s, _: (b[:, [1, 0, 3, 2]], s)), {}, "axes are swapped"),
    (changed("Normalised", lambda b, s, image: (b / (image.size * 2), s)), {}, "boxes are normalised"),
    (
        changed("Sized", lambda b, s, _: (np.hstack([b[:, :2], b[:, 2:] - b[:, :2]]), s)),
        {},
        "a width and a height",
    ),
    (changed("Unscaled", lambda b, s, image: (b / (image.size * 2) * 224, s)), {}, "network's own pixels"),
    (changed("Logits", lambda b, s, _: (b, np.log(s))), {}, "from 0 to 1"),
    (changed("Transposed", lambda b, s, _: (b, s.T)), {}, "a column per phrase"),
    (changed("Deaf", lambda b, s, _: (b, np.ones_like(s))), {}, "whatever the phrase"),
    (
        changed("Competing", lambda b, s, _: (b, s / (1 + s.sum(1, keepdims=True)))),
        {},
        "Declare Scoring.JOINT",
    ),
    (Colours, {"scoring": Scoring.JOINT}, "Declare Scoring.INDEPENDENT"),
    (Colours, {"abilities": {Ability.FIXED_CLASSES}}, "must set `classes`"),
    (Primaries, {"abilities": {Ability.OPEN_VOCABULARY}}, "declare Ability.FIXED_CLASSES"),
    (Colours, {"abilities": {Ability.OPEN_VOCABULARY, Ability.MASKS}}, "must have `masks`"),
    (Colours, {"abilities": {Ability.OPEN_VOCABULARY, Ability.CAPTIONS}}, "implement match_caption"),
    (Colours, {"abilities": {Ability.OPEN_VOCABULARY, Ability.QUESTIONS}}, "implement answer_question"),
    (TurnsItsMasks, {}, r"must be bool \(250, 600\)"),
    (GivesATuple, {}, r"Give Candidates\(boxes, scores\)"),
    (KeepsScores, {}, "same input twice"),
    (KeepsFirstImage, {}, "state is kept between calls"),
    (KeepsCurrentImage, {}, "share state"),
    (MixesTheBatch, {}, "batch gave other results"),
    (CutsText, {}, "end of a long text is ignored"),
    (CutsItsList, {}, "end of a long text is ignored"),
    (OneSize, {}, "converted stage refused"),
    on_cuda(OnTheCpu, {}, "'image' would fail on a GPU"),
    on_cuda(Synchronises, {}, "wait for the host"),
    on_cuda(ReadsTheDevice, {}, "to_numpy"),
    on_cuda(ForgetsItsInputs, {}, "runtime.device"),
]


@pytest.mark.parametrize(("model", "declared", "advice"), WRONG)
def test_a_wrong_plugin_is_told_what_to_fix(tmp_path, model, declared, advice):
    with pytest.raises(ConformanceError, match=advice):
        zoo.testing.check("toy", trained=False, catalogue=toys.catalogue_of(model, tmp_path, **declared))


@pytest.fixture
def check_trained(tmp_path):
    image = Image.new("RGB", (300, 200), "white")
    image.paste("red", (175, 0, 300, 50))
    image.save(tmp_path / "red.png")
    example = Example(tmp_path / "red.png", "red", (175, 0, 300, 50))
    return lambda model, **declared: zoo.testing.check(
        "toy", example=example, catalogue=toys.catalogue_of(model, tmp_path, **declared)
    )


@pytest.mark.parametrize("model", [Colours, Primaries, Staged, Talkative, toys.Mapmaker])
def test_a_right_plugin_passes(check_trained, model):
    assert check_trained(model)["location"] == "passed"


def test_a_model_with_no_vocabulary_or_no_confidence_passes(check_trained):
    outcomes = check_trained(toys.Filler)
    assert (outcomes["masks"], outcomes["labels"]) == ("passed", "skipped: it finds nothing by itself")
    assert check_trained(Talkative, gives_confidence=False, assumes_presence=True)["captions"] == "passed"


@pytest.mark.parametrize(
    ("model", "declared", "advice"),
    [
        (changed("Mirrored", lambda b, s, _: (b[::-1], s)), {}, "axes swapped"),
        (changed("Reversed", lambda b, s, _: (b, s[:, ::-1])), {}, "score columns"),
        (changed("Eager", lambda b, s, _: (b, 0.9 + s / 10)), {}, "declare assumes_presence"),
        (SwapsItsBoxes, {}, "outside the box that it was made for"),
        (Colours, {"assumes_presence": True}, "finds nothing when nothing is there"),
    ],
)
def test_faults_that_only_trained_weights_show(check_trained, model, declared, advice):
    with pytest.raises(ConformanceError, match=advice):
        check_trained(model, **declared)
