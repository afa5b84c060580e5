"""Scores as the chance of being right, and `zoo eval --fit`."""

import json
import tomllib
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import toys
from coco import write_json
from scenes import Skimmer, stage
from support import ROOT, assert_one_line_error, cli
from zoo.catalogue import Catalogue
from zoo.errors import ConfigError, ZooError
from zoo.evaluate import fitting
from zoo.query.calibrating import chance, logit, sigmoid
from zoo.query.constants import Calibration
from zoo.resolving import find_entry

FIT = Calibration(slope=1.5, offset=-0.25)


def judged(scores, matched):
    return [SimpleNamespace(scores=scores, matched=matched, judged=np.ones(len(scores), bool))]


@pytest.mark.parametrize("earlier", [None, Calibration(slope=0.7, offset=1, lead=0.5)])
def test_a_fit_recovers_the_true_chances(earlier):
    random = np.random.default_rng(0)
    scores = random.uniform(0.01, 0.6, 40_000)
    matched = random.random(len(scores)) < sigmoid(2 * logit(scores) + 3)
    fitted = fitting.fit(judged(chance(earlier, scores), matched), earlier)
    assert (fitted.slope, fitted.offset) == pytest.approx((2, 3), abs=0.1)
    assert fitted.lead == pytest.approx(0.5 * fitted.slope / 0.7 if earlier else 0, abs=1e-3)


def test_scores_that_part_right_from_wrong_give_a_finite_fit():
    scores = np.repeat([0.01, 0.99], 30)
    assert chance(fitting.fit(judged(scores, scores > 0.5), None), scores[[0, -1]]) == pytest.approx(
        [1 / 32, 31 / 32], abs=1e-3
    )


@pytest.mark.parametrize(("cut", "words"), [(0.05, "Use more images"), (0.5, "hardly more often right")])
def test_useless_data_saves_nothing(cut, words):
    scores = np.linspace(0.01, 0.99, 100)
    with pytest.raises(ZooError, match=words):
        fitting.fit(judged(scores, scores < cut), None)


def test_saving_keeps_the_rest_of_the_users_file(config):
    config('# Mine.\ndefault = "glip-t"\n[models.glip-t]\nnms_iou = 0.6  # Crowds.\nthreshold = 0.55\n')
    for _ in range(2):
        path, name = fitting.save(FIT, 0.3, Catalogue()["glip-t"], Catalogue())
    entry = Catalogue()[name]
    assert (entry.calibration, entry.threshold, entry.nms_iou) == (FIT, 0.3, 0.6)
    assert "# Mine." in path.read_text() and "# Crowds." in path.read_text()


def test_a_model_folder_keeps_its_own_fit(tmp_path):
    manifest = json.loads((ROOT / "tests/stored/model-format-1/zoo-model.json").read_bytes())
    (tmp_path / "zoo-model.json").write_text(json.dumps(manifest | {"family": "owl"}))
    fitting.save(FIT, 0.3, find_entry(Catalogue(), str(tmp_path)), Catalogue())
    assert find_entry(Catalogue(), str(tmp_path)).calibration == FIT


def test_any_other_model_gets_a_name_and_keeps_its_settings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    settings = {"prompt": "one {}", "judging": {"tolerance": 0.5}, "options": {"classes": ["a"]}}
    write_json(tmp_path / "repo/zoo-model.json", {"format": 1, "family": "owl", "settings": settings})
    monkeypatch.setattr("zoo.hub.on_disk", lambda *_: tmp_path / "repo")
    entry = find_entry(Catalogue(), "example/mine")
    for _ in range(2):
        assert fitting.save(FIT, 0.3, entry, Catalogue())[1] == "mine-fitted"
    with pytest.raises(ZooError, match="mine-fitted is another model"):
        fitting.save(FIT, 0.3, replace(entry, repo=None, path=tmp_path / "mine"), Catalogue())
    assert Catalogue()["mine-fitted"] == replace(entry, name="mine-fitted", calibration=FIT, threshold=0.3)


@pytest.mark.parametrize(
    "line",
    ["calibration = { slope = 0, offset = 1 }", "calibration = { slope = 1 }", 'judging = { rival = "{x}" }'],
)
def test_wrong_constants_are_named(config, line):
    config(f"[models.glip-t]\n{line}\n")
    with pytest.raises(ConfigError, match=line.split()[0]):
        Catalogue()


class Torn(Skimmer):
    def score(self, described, phrase):
        return 0.7 if phrase == "dog" else 0.4


def test_only_names_that_exclude_each_other_compete(tmp_path):
    detector = toys.load(Torn, tmp_path, "calibration = { slope = 1, offset = 1, contest = 4 }")
    found = detector.predict(
        stage(("dog", (0, 0, 90, 90))), ["cat", "dog", "animal", "guard dog"], threshold=0.3
    )
    assert sorted(found.labels) == ["animal", "dog", "guard dog"]


def test_fit_on_the_command_line(owl, shared, tmp_path):
    command = "eval", shared / "data/coco_val", "-m", owl.name, "--limit", 8, "--fit"
    assert_one_line_error(cli(*command, "--raw", cwd=tmp_path), 2, "--fit")
    assert_one_line_error(cli(*command, "--weights", "tuned.pth", cwd=tmp_path), 2, "zoo convert")
    assert "Saved the fit" in cli(*command, cwd=tmp_path).stderr
    saved = tomllib.loads((tmp_path / "zoo.toml").read_text())["models"][owl.name]["calibration"]
    assert 0.5 < saved["slope"] / owl.entry.calibration.slope < 2
