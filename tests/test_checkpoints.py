"""Checkpoints in their authors' formats: reading, downloading, converting and publishing."""

import argparse
import base64
import collections
import hashlib
import json
import os
from pathlib import PosixPath

import pytest
import torch
from safetensors import safe_open
from torch import nn

import toys
import zoo
from support import ROOT, assert_one_line_error, cli, hub_of, records, serving
from toys import Colours, painted
from zoo import downloads, samples
from zoo.catalogue import Catalogue
from zoo.detector import Detector
from zoo.nn import load_strictly, read_tensors
from zoo.obtaining import obtain
from zoo.plugin import Candidates
from zoo.runtimes.pytorch import TorchRuntime

CONTENT = bytes(range(256)) * 20_000
RIGHT, WRONG = ({"gain.weight": torch.tensor([[gain]])} for gain in (1.0, 0.5))


class Scaled(Colours):
    """Scores times a weight from the checkpoint."""

    def __init__(self, checkpoint, runtime):
        super().__init__(checkpoint, runtime)
        network = nn.ModuleDict({"gain": nn.Linear(1, 1, bias=False, device="meta")})
        load_strictly(network, read_tensors(checkpoint), checkpoint, unused=r"^pooler\.")
        self.gain = network.gain.weight.item()

    def detect(self, image, phrases):
        found = super().detect(image, phrases)
        return Candidates(found.boxes, found.scores * self.gain)


def training_file(**states):
    optimiser = torch.optim.AdamW([nn.Parameter(torch.ones(2))]).state_dict()
    arguments = argparse.Namespace(output_dir=PosixPath("/checkpoints"), lr=1e-4, datasets=["mixed"])
    return {**states, "optimizer": optimiser, "epoch": 39, "args": arguments}


@pytest.fixture
def load(tmp_path):
    def load(content, **saving):
        path = tmp_path / "checkpoint.pth"
        path.write_bytes(content) if isinstance(content, bytes) else torch.save(content, path, **saving)
        entry = toys.catalogue_of(Scaled, tmp_path / "toy", state_keys=("model_ema", "model"))["toy"]
        return Detector(Scaled(obtain(entry, path), TorchRuntime("cpu", "float32")))

    return load


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize(
    "content",
    [
        RIGHT,
        training_file(model=WRONG, model_ema=RIGHT),
        training_file(model=collections.OrderedDict(RIGHT), model_ema=None),
        {"model": {"module.gain.weight": torch.ones(1, 1).half(), "module.pooler.bias": torch.ones(1)}},
    ],
)
def test_files_as_published(load, content, zipped, caplog):
    detector = load(content, _use_new_zipfile_serialization=zipped)
    assert detector.predict(painted(red=(0, 0)), "red").scores.tolist() == [1] and not caplog.text


def test_any_other_object_is_refused_and_not_run(load, tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    with pytest.raises(zoo.WeightsError, match=r"but holds \w+\.mkdir"):
        load({"model": RIGHT, "args": argparse.Namespace(hook=Trap())})
    assert not (tmp_path / "ran").exists()


def test_wrong_and_truncated_files(load, tmp_path):
    with pytest.raises(zoo.WeightsError, match=r"gain\.weight is missing\. Is it another model's"):
        load({"model": {"other.weight": torch.ones(1)}})
    whole = (tmp_path / "checkpoint.pth").read_bytes()
    for content in (whole[:-200], b""):
        with pytest.raises(zoo.WeightsError, match="cut short"):
            load(content)
    for content in (b"<html>Sign in</html>", {"state_dict": RIGHT}, [1]):
        with pytest.raises(zoo.WeightsError, match="not a checkpoint of toy"):
            load(content)


class Site:
    """Serves one file, with ranges, and breaks off each answer after as many bytes as `cuts` says."""

    def __init__(self, content, cuts=(), ranges=True):
        self.content, self.cuts, self.ranges, self.starts = content, list(cuts), ranges, []

    def __call__(self, _):
        asked = self.requests[-1][1]
        tag = f'"{hashlib.sha256(self.content).hexdigest()}"'
        resumes = self.ranges and "Range" in asked and asked.get("If-Range") == tag
        self.starts.append(start := int(asked["Range"][6:-1]) if resumes else 0)
        body, size = self.content[start:], len(self.content)
        headers = {
            "ETag": tag,
            "Content-Length": len(body),
            "Content-Range": f"bytes {start}-{size - 1}/{size}",
        }
        return 206 if resumes else 200, headers, body[: self.cuts.pop(0)] if self.cuts else body


def test_a_broken_download_resumes(tmp_path):
    with serving(site := Site(CONTENT, cuts=[2**20, 2**21])) as (url, site.requests):
        assert downloads.fetch(url, tmp_path / "file").read_bytes() == CONTENT
    assert site.starts == [0, 2**20 - 1, 3 * 2**20 - 2]


@pytest.mark.parametrize("change", ["nothing", "content", "ranges"])
def test_a_partial_file_is_never_used(tmp_path, change):
    with serving(site := Site(CONTENT, cuts=[2**20, 1])) as (url, site.requests):
        with pytest.raises(zoo.WeightsError, match="goes on from 1 MB"):
            downloads.fetch(url, tmp_path / "file")
        assert not (tmp_path / "file").exists()
        site.content, site.ranges = CONTENT[::-1] if change == "content" else CONTENT, change != "ranges"
        assert downloads.fetch(url, tmp_path / "file").read_bytes() == site.content
    assert site.starts[-1] == (2**20 - 1 if change == "nothing" else 0)


@pytest.fixture
def run(tmp_path):
    """The command line on a machine with empty caches and the plugin `scaled`."""
    declared = 'needs=(), state_keys=("model",)'
    toys.install_plain(tmp_path / "site", "scaled", model_class="test_checkpoints:Scaled", declared=declared)
    painted(red=(0, 0)).save(tmp_path / "a.png")
    torch.save(training_file(model={"module.gain.weight": torch.tensor([[0.75]])}), tmp_path / "authors.pth")
    homes = {"HF_HOME": tmp_path / "hf", "HF_HUB_CACHE": tmp_path / "hf/hub", "ZOO_CACHE": tmp_path / "cache"}
    env = {"PYTHONPATH": f"{tmp_path / 'site'}:{ROOT}:{ROOT / 'tests'}", "HF_HUB_DISABLE_XET": 1, **homes}
    return lambda *arguments, **more: cli(*arguments, cwd=tmp_path, **env | more)


def score(run, model, **env):
    return records(run("predict", "a.png", "red", "--json", "-m", model, **env))[0]["detections"][0]["score"]


def test_from_the_authors_site_to_a_mirror(run, config, tmp_path):
    original = (tmp_path / "authors.pth").read_bytes()
    files = {"/authors.pth": original, "/words.json": b"[1]"}
    published = tmp_path / "published"
    published.mkdir()
    read_hub = hub_of({"my-org/scaled": published})

    def hub(path, body=None):
        if body is None:
            return read_hub(path)
        if path == "/api/repos/create":
            assert json.loads(body)["organization"] == "my-org"
            return 200, {}, json.dumps({"url": f"{hub_url}/my-org/scaled"}).encode()
        if "/preupload/" in path:
            modes = [
                {**file, "uploadMode": "regular", "shouldIgnore": False} for file in json.loads(body)["files"]
            ]
            return 200, {}, json.dumps({"files": modes}).encode()
        if "/commit/" in path:
            for line in map(json.loads, body.splitlines()):
                if line["key"] == "file":
                    (published / line["value"]["path"]).write_bytes(
                        base64.b64decode(line["value"]["content"])
                    )
        return (
            200,
            {},
            json.dumps({"commitUrl": f"{hub_url}/my-org/scaled/commit/1", "commitOid": "1"}).encode(),
        )

    with serving(lambda path: (200, {}, files[path])) as (site, fetched), serving(hub) as (hub_url, _):
        entry = f'[models.scaled]\nurl = "{site}/authors.pth"\n'
        entry += f'extra_files = {{ "words.json" = "{site}/words.json" }}\n'
        config(entry)
        assert score(run, "scaled") == score(run, "scaled") == 0.75 and len(fetched) == 2
        (kept,) = (tmp_path / "cache").rglob("model.safetensors")
        assert not list((tmp_path / "cache").rglob("original"))
        assert safe_open(kept, "np").metadata()["source_sha256"] == hashlib.sha256(original).hexdigest()

        config(f'mirror = "my-org"\n{entry}')
        (tmp_path / "out").mkdir()
        result = run("convert", "scaled", "--out", "out", "--push", HF_ENDPOINT=hub_url, HF_TOKEN="hf_test")
        assert result.returncode == 0, result.stderr
        names = {"README.md", "model.safetensors", "words.json", "zoo-model.json"}
        assert {path.name for path in published.iterdir()} == names
        assert hashlib.sha256(original).hexdigest() in (published / "README.md").read_text()
        elsewhere = {"HF_ENDPOINT": hub_url, "ZOO_CACHE": tmp_path / "other"}
        assert score(run, "scaled", **elsewhere) == 0.75 and len(fetched) == 2
    assert score(run, "out") == 0.75


def test_offline_asks_no_site_and_a_failed_pull_loses_nothing(run, config, tmp_path):
    files = {"/a.pth": (tmp_path / "authors.pth").read_bytes(), "/words.json": b"[1]"}
    with serving(lambda path: (200, {}, files[path])) as (site, requests):
        config(f'[models.scaled]\nurl = "{site}/a.pth"\nextra_files."words.json" = "{site}/words.json"')
        assert_one_line_error(run("pull", "scaled", HF_HUB_OFFLINE=1), 1, "a.pth", "HF_HUB_OFFLINE")
        assert not requests and score(run, "scaled") == 0.75
        files["/a.pth"] = b"<html>Sign in</html>"
        assert_one_line_error(run("pull", "--force", "scaled"), 1, "not a checkpoint")
        assert score(run, "scaled", HF_HUB_OFFLINE=1) == 0.75


def test_a_wrong_hash_is_refused(run, config):
    with serving(lambda _: (200, {}, CONTENT)) as (site, _):
        config(f'[models.scaled]\nurl = "{site}/a.pth"\nsha256 = "00"')
        assert_one_line_error(run("pull", "scaled"), 1, "SHA-256", "expects 00")


def test_convert_loses_nothing(run, tmp_path):
    torch.save({"model": {}}, tmp_path / "empty.pth")
    assert_one_line_error(run("convert", "scaled", "--weights", "empty.pth", "--out", "new"), 1, "missing")
    assert not (tmp_path / "new").exists()
    assert_one_line_error(
        run("convert", "scaled", "--weights", "authors.pth", "--out", "site"), 2, "already exists"
    )


def test_a_folder_of_format_1_opens(run, tmp_path):
    assert score(run, ROOT / "tests/stored/model-format-1") == 0.75
    (tmp_path / "later").mkdir()
    (tmp_path / "later/zoo-model.json").write_text('{"format": 2}')
    assert_one_line_error(run("info", "later"), 1, "format 2", "Upgrade")


def test_a_folder_named_in_zoo_toml_keeps_its_settings(tmp_path, config):
    manifest = {"format": 1, "family": "owl", "settings": {"threshold": 0.42, "nms_iou": 0.9}}
    (tmp_path / "zoo-model.json").write_text(json.dumps(manifest))
    config('[models.mine]\npath = "."\nnms_iou = 0.2')
    entry = Catalogue()["mine"]
    assert (entry.family.name, entry.threshold, entry.nms_iou) == ("owl", 0.42, 0.2)


def test_a_transformers_model_converts_too(standin, tmp_path):
    folder = standin("grounding-dino")[0]
    assert (
        cli("convert", "grounding-dino-tiny", "--weights", folder, "--out", tmp_path / "out").returncode == 0
    )
    first, second = (
        zoo.load(model, runtime="torch", precision="float32") for model in (folder, tmp_path / "out")
    )
    assert list(first.predict(samples.COFFEE, "cup")) == list(second.predict(samples.COFFEE, "cup")) != []
