"""Neither the zoo nor a library that it uses calls anyone, unless asked for a download."""

import json
import shutil
import subprocess
import sys

import pytest
from safetensors.torch import save_file
from torchvision.models import resnet18

from blobs import write_video
from demo_support import running
from support import environment, serving
from toys import install_toys
from training_support import write_squares
from zoo import samples

# A refused call could be caught and hidden by its library, so each is written down first.
WATCHED = """
import json, sys

def watch(event, arguments):
    if event.startswith(("socket.connect", "socket.send", "socket.getaddrinfo", "socket.gethostby")):
        with open("calls", "a") as calls:
            print(event, arguments, file=calls)
        raise OSError("refused by the test")

sys.addaudithook(watch)
sys.modules.update(gradio=None, ray=None)  # As if they were not installed.
from zoo.cli.app import app

for command in json.loads(sys.argv[1]):
    assert not app(command, standalone_mode=False), command
"""
# Each of these silences some library, and would hide a failure.
OPT_OUTS = """CI DISABLE_TELEMETRY DO_NOT_TRACK GRADIO_ANALYTICS_ENABLED HF_HUB_DISABLE_TELEMETRY
    HF_HUB_OFFLINE HF_XET_TELEMETRY_ENABLED TRANSFORMERS_OFFLINE""".split()
MODEL = ("-m", "model", "--precision", "float32")


@pytest.fixture(autouse=True)
def _no_opt_outs(monkeypatch):
    for name in OPT_OUTS:
        monkeypatch.delenv(name, raising=False)


def calls_of(commands, folder):
    (folder / "calls").touch()
    arguments = [sys.executable, "-c", WATCHED, json.dumps([list(map(str, one)) for one in commands])]
    env = environment(HOME=folder, HF_HOME=folder / "hf", ZOO_CACHE=folder / "cache")
    result = subprocess.run(arguments, capture_output=True, text=True, cwd=folder, env=env, timeout=600)
    assert result.returncode == 0, result.stderr
    return (folder / "calls").read_text().splitlines()


@pytest.fixture
def squares(standin, tmp_path):
    shutil.copytree(standin("owlv2")[0], tmp_path / "model")
    return write_squares(tmp_path / "squares", [(64, 48)] * 4)


def test_the_commands_call_nobody_and_need_neither_gradio_nor_ray(squares, tmp_path):
    write_video(tmp_path / "clip.mp4", 1)
    commands = [
        ["list"],
        ["info", "owlvit-b32"],
        ["doctor"],
        ["predict", samples.COFFEE, "cup", "--save", "drawn.png", *MODEL],
        ["label", "clip.mp4", "red", "--out", "labelled", *MODEL],
        ["eval", squares, *MODEL],
    ]
    assert calls_of(commands, tmp_path) == []


@pytest.mark.full
def test_nor_do_converting_comparing_and_training(squares, tmp_path):
    save_file(resnet18(zero_init_residual=True).state_dict(), tmp_path / "backbone.safetensors")
    brief = (
        "--steps=1",
        "--precision=float32",
        "--set=size=64",
        "--set=backbone_weights=backbone.safetensors",
    )
    commands = [
        ["convert", "model", "--out", "converted"],
        ["compare", squares, "--out", "report", "-m", "converted", "--runtime", "torch", *MODEL],
        ["train", "atss-efl-r18", squares, "--out", "trained", *brief],
    ]
    assert calls_of(commands, tmp_path) == []


def test_a_download_would_be_noticed(tmp_path):
    with serving(lambda _: (404, {}, b"")) as (url, requests), pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_ENDPOINT", url)
        with pytest.raises(AssertionError, match="refused by the test"):
            calls_of([["pull", "example/model"]], tmp_path)
    assert (tmp_path / "calls").read_text() and not requests


def test_the_hubs_compiled_downloader_reports_nothing():
    """Its connections are not Python's, so only its setting can be seen."""
    pytest.importorskip("hf_xet")
    script = "import zoo.hub, hf_xet; print(hf_xet.XetConfig().get('telemetry.enabled'))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"


def test_the_demo_starts_behind_a_proxy_and_sends_it_nothing(tmp_path):
    with serving(lambda _: (502, {}, b"")) as (proxy, requests):
        proxies = {"http_proxy": proxy, "no_proxy": ""}
        with running(tmp_path, "-m", "colours", **proxies, **install_toys(tmp_path / "site")):
            assert not requests
