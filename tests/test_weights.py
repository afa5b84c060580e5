"""Fetching and loading checkpoints, against a Hub on loopback."""

import json
import shutil
import time
from contextlib import nullcontext

import pytest
import torch
from huggingface_hub import constants
from safetensors.torch import load_file, save_file

import zoo
from support import assert_one_line_error, cli, hub_of, records, serving
from zoo import hub, samples
from zoo.errors import OfflineError

PREDICT = ("predict", samples.COFFEE, "cup", "--json", "--threshold", 0, "--top", 1)


@pytest.fixture
def run(tmp_path, config):
    """run(url, ...) is the command line on a machine whose Hub cache starts empty."""
    config(
        'default = ["first", "second"]\n'
        '[models.first]\nfamily = "owl"\nrepo = "example/first"\n'
        '[models.second]\nfamily = "owl"\nrepo = "example/second"\n'
    )
    homes = {"HF_HOME": tmp_path / "hf", "HF_HUB_CACHE": tmp_path / "hf/hub", "NO_PROXY": "127.0.0.1"}
    return lambda url, *arguments, **env: cli(*arguments, HF_ENDPOINT=url, **homes, **env)


@pytest.fixture
def folder(standin, detectors, tmp_path):
    detectors("owlv2")  # Prepares it, so that later commands print no notes.
    return shutil.copytree(standin("owlv2")[0], tmp_path / "copy")


@pytest.mark.parametrize("kind", ["omdet", "grounding-dino"])
def test_a_pulled_model_needs_no_network(run, standin, tmp_path, kind):
    repo = shutil.copytree(standin(kind)[0], tmp_path / "repo")
    for name in ("modeling.py", "pytorch_model.bin"):
        (repo / name).write_text("raise SystemExit")
    with serving(hub_of({"example/model": repo})) as (url, requests):
        assert run(url, "pull", "example/model").returncode == 0
        assert not any(path.endswith((".py", ".bin")) for path, _ in requests)
        agents = {
            value for _, headers in requests for key, value in headers.items() if key.lower() == "user-agent"
        }
        assert agents and not any("torch/" in agent or "agent/" in agent for agent in agents)
        requests.clear()
        # With an empty cache of its own, it has to build the network and tokenizer again.
        assert records(run(url, *PREDICT, "-m", "example/model", ZOO_CACHE=tmp_path / "cache"))[0][
            "detections"
        ]
        assert not requests


@pytest.mark.parametrize("refusal", [401, 403, 404, "gated"])
def test_the_next_default_stands_in_when_the_hub_refuses(run, folder, refusal):
    with serving(hub_of({"example/first": refusal, "example/second": folder})) as (url, _):
        result = run(url, *PREDICT, HF_HUB_DISABLE_PROGRESS_BARS=1)
        assert records(result)[0]["model"] == "second"
        assert result.stderr.startswith("Using second instead of first.") and result.stderr.count("\n") == 1
        cause = "gated" if refusal == "gated" else f"HTTP {refusal}"
        assert_one_line_error(run(url, *PREDICT, "-m", "first"), 1, "example/first", cause)


def test_a_server_error_is_not_a_refusal(run, folder):
    with serving(hub_of({"example/first": 500, "example/second": folder})) as (url, _):
        assert_one_line_error(run(url, *PREDICT), 1, "HTTP 500")


def test_a_timeout_is_not_being_offline(monkeypatch):
    with serving(lambda _: time.sleep(1) or (404, {}, b"")) as (url, _):
        monkeypatch.setattr("huggingface_hub.hf_api.api.endpoint", url)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(hub, "_TIMEOUT_SECONDS", 0.2)
        with pytest.raises(zoo.WeightsError, match="timed out") as caught:
            hub.download("example/slow", None, (("config.json",),))
    assert not isinstance(caught.value, OfflineError)


def test_offline(run, folder):
    with serving(hub_of({})) as (gone, _):
        pass
    assert_one_line_error(run(gone, *PREDICT), 1, "example/first", "network is unreachable")
    assert_one_line_error(run(gone, *PREDICT, HF_HUB_OFFLINE=1), 1, "HF_HUB_OFFLINE")
    with serving(hub_of({"example/second": folder})) as (url, _):
        assert run(url, "pull", "second").returncode == 0
    assert records(run(url, *PREDICT))[0]["model"] == "second"
    assert_one_line_error(run(url, *PREDICT, "-m", "first"), 1, "unreachable")


def test_a_damaged_download_can_be_replaced_or_removed(run, folder, tmp_path):
    with serving(hub_of({"example/first": folder})) as (url, _):
        assert run(url, "pull", "first").returncode == 0
        (weights,) = (tmp_path / "hf/hub").glob("*/snapshots/*/model.safetensors")
        weights.resolve().chmod(0o644)
        weights.write_bytes(weights.read_bytes()[:-100])
        assert_one_line_error(run(url, *PREDICT), 1, "corrupt", "zoo pull --force first")
        assert run(url, "pull", "--force", "first").returncode == 0
        assert records(run(url, *PREDICT))
        assert run(url, "doctor", "--remove", "first").returncode == 0
        assert not weights.exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda tensors: tensors.pop("box_head.dense0.bias"), "box_head.dense0.bias is missing"),
        (
            lambda tensors: tensors.update({"box_head.dense0.bias": torch.zeros(3)}),
            "dense0.bias is of the wrong shape",
        ),
    ],
)
def test_tensors_must_fit(folder, change, message):
    change(tensors := load_file(folder / "model.safetensors"))
    save_file(tensors, folder / "changed.safetensors")
    with pytest.raises(zoo.WeightsError, match=message):
        zoo.load("owlv2-b16", weights=folder / "changed.safetensors")


def test_an_extra_tensor_gets_a_note(folder, caplog):
    torch.save(load_file(folder / "model.safetensors") | {"extra": torch.zeros(1)}, folder / "tuned.bin")
    assert zoo.load("owlv2-b16", weights=folder / "tuned.bin", runtime="torch").predict(samples.COFFEE, "cup")
    assert "tensor extra is unknown" in caplog.text


def test_a_pickle_is_never_run(folder, tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    torch.save({"weight": Trap()}, folder / "trap.bin")
    with pytest.raises(zoo.WeightsError, match="plain data only"):
        zoo.load("owlv2-b16", weights=folder / "trap.bin")
    assert not (tmp_path / "ran").exists()


def test_a_repos_code_is_never_run(folder, tmp_path):
    (folder / "custom.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    for name in ("config.json", "preprocessor_config.json"):
        settings = json.loads((folder / name).read_text())
        settings["auto_map"] = dict.fromkeys(
            ("AutoConfig", "AutoProcessor", "AutoImageProcessor"), "custom.Custom"
        )
        (folder / name).write_text(json.dumps(settings))
    assert zoo.load(folder, runtime="torch").predict(samples.COFFEE, "cup")
    assert not (tmp_path / "ran").exists()


def test_a_folder_must_be_whole_and_of_the_right_family(folder):
    with pytest.raises(zoo.WeightsError, match="type 'owlv2'"):
        zoo.load("omdet-turbo-tiny", weights=folder)
    (folder / "tokenizer.json").unlink()
    with pytest.raises(zoo.WeightsError, match=r"no tokenizer\.json"):
        zoo.load(folder)
    (folder / "config.json").write_text('{"model_type": "bert"}')
    with pytest.raises(zoo.WeightsError, match="no installed plugin"):
        zoo.load(folder)


@pytest.mark.parametrize(
    ("status", "headers", "token", "words"),
    [
        (401, {"X-Error-Message": "Invalid credentials in Authorization header"}, "hf_old", "your token"),
        (401, {}, "", "missing, private"),
        (404, {"X-Error-Code": "RevisionNotFound"}, "", "no such revision"),
    ],
)
def test_a_refusal_names_its_cause(run, status, headers, token, words):
    with serving(lambda _: (status, headers, b"")) as (url, _):
        assert_one_line_error(run(url, "pull", "first", HF_TOKEN=token), 1, "example/first", words)


def test_a_download_that_lost_a_file_can_be_removed(tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    snapshot = hub.storage("example/first") / "snapshots" / ("0" * 40)
    snapshot.mkdir(parents=True)
    (snapshot / "model.safetensors").symlink_to("../../blobs/lost")
    hub.remove("example/first")
    assert not hub.storage("example/first").exists()


@pytest.mark.parametrize("is_private", [False, True])
def test_a_private_push_never_goes_to_a_public_repo(tmp_path, monkeypatch, is_private):
    def respond(path, *_):
        about = {"url": f"{url}/example/model", "id": "example/model", "private": is_private}
        return 409 if path == "/api/repos/create" else 200, {}, json.dumps(about).encode()

    commits = []
    monkeypatch.setattr("huggingface_hub.create_commit", lambda repo, *_, **__: commits.append(repo))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    with serving(respond) as (url, _):
        monkeypatch.setattr("huggingface_hub.hf_api.api.endpoint", url)
        with nullcontext() if is_private else pytest.raises(zoo.WeightsError, match="is public"):
            hub.upload(tmp_path, [], "example/model", private=True)
    assert commits == ["example/model"] * is_private
