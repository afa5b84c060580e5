"""The converted graphs' cache, and the choice of device and precision."""

import os
import subprocess
import sys
import time
from functools import partial

import numpy as np
import psutil
import pytest
import torch
from torch import nn

import standins
import toys
import zoo
from support import cli, environment, overlap, records
from zoo import cache, checkpoint, samples
from zoo.plugin import Stage, StagedModel
from zoo.precision import agrees_on_samples
from zoo.runtimes.choice import Choice
from zoo.runtimes.conversion import convert_stages
from zoo.runtimes.converted import has_bfloat16, has_int8, prefers_int8


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ZOO_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def command(folder):
    return ["predict", str(samples.COFFEE), "cup", "--json", "-m", str(folder), "--device", "cpu"]


def start(folder):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([sys.executable, "-m", "zoo", *command(folder)], text=True, **pipes)


def test_int8_is_the_default_where_it_was_measured_and_stays_near_float32(owl):
    if not has_int8() or owl.device != "cpu":
        pytest.skip("int8 needs an x86 CPU")
    assert (owl.precision == "int8") == prefers_int8()
    quick, exact = (zoo.load(owl.name, precision=precision) for precision in ("int8", "float32"))
    for photo, queries in samples.QUERIES.items():
        found = quick.predict(photo, queries, threshold=0.2)
        for label, score, box in exact.predict(photo, queries, threshold=0.4):
            twin = max(found.filter(label), key=lambda other: overlap(other.box, box))
            assert overlap(twin.box, box) > 0.95 and twin.score == pytest.approx(score, abs=0.1)


@pytest.mark.skipif(not has_int8(), reason="int8 needs an x86 CPU")
def test_without_vnni_int8_takes_the_form_that_does_not_overflow():
    code = "from zoo.runtimes.quantising import *; print(adds_exactly(vnni=True), adds_exactly(vnni=False))"
    env = environment(ONEDNN_MAX_CPU_ISA="AVX2")
    printed = subprocess.check_output([sys.executable, "-c", code], env=env, text=True)
    assert printed.split() == ["False", "True"]


def test_int8_is_refused_for_a_model_without_it(tmp_path):
    with pytest.raises(zoo.ZooError, match="int8"):
        toys.load(Staged, tmp_path, precision="int8")


def test_two_processes_at_once_prepare_once(standin, empty_cache):
    processes = [start(standin("owlv2")[0]) for _ in range(2)]
    (first, first_notes), (second, second_notes) = (process.communicate() for process in processes)
    assert [process.returncode for process in processes] == [0, 0]
    assert first == second and (first_notes + second_notes).count("Preparing") == 1


def test_a_kill_while_preparing_and_damage_afterwards_are_survived(standin, detectors, empty_cache):
    folder = standin("owlv2")[0]
    with start(folder) as process:
        while not list(empty_cache.rglob("stage0.bin")):
            assert process.poll() is None
            time.sleep(0.005)
        for running in (*psutil.Process(process.pid).children(), process):
            running.kill()
    expected = records(cli(*command(folder)))
    assert expected[0]["detections"]
    (graph,) = empty_cache.rglob("stage0.bin")
    graph.write_bytes(graph.read_bytes()[:100])
    for path in empty_cache.rglob("processing.json"):
        path.write_text("{")
    assert records(cli(*command(folder))) == expected


def test_the_first_run_converts_in_another_process(standin, empty_cache):
    code = "import sys, zoo; zoo.load(sys.argv[1], device='cpu'); print('torch' in sys.modules)"
    result = subprocess.run([sys.executable, "-c", code, standin("owlv2")[0]], capture_output=True, text=True)
    assert result.stdout == "False\n" and "Preparing" in result.stderr


def test_the_cache_follows_weights_and_library_versions(
    needs_hub, empty_cache, tmp_path, monkeypatch, caplog
):
    def score():
        caplog.clear()
        found = zoo.load(tmp_path / "model", precision="float32", runtime="openvino").predict(
            samples.COFFEE, "cup"
        )
        return found.scores[0], "Preparing" in caplog.text

    standins.write("owlv2", tmp_path / "model", seed=1)
    first, _ = score()
    assert score() == (first, False)
    standins.write("owlv2", tmp_path / "model", seed=2)
    second, prepared = score()
    assert prepared and second != first
    monkeypatch.setattr(checkpoint, "version", lambda library: "99")
    assert score() == (second, True)


def test_folders_unused_for_a_month_are_removed(empty_cache):
    old, recent = cache.folder("old"), cache.folder("recent")
    old.mkdir(parents=True)
    recent.mkdir()
    os.utime(old, (0, time.time() - 31 * 24 * 3600))
    cache.folder("new")
    assert recent.exists() and not old.exists()


def test_a_cache_that_cannot_be_written_is_named(standin, empty_cache):
    empty_cache.write_text("a file")
    with pytest.raises(zoo.ZooError, match="ZOO_CACHE"):
        zoo.load(standin("owlv2")[0])


def test_preparing_and_predicting_send_nothing(standin, tmp_path):
    script = f"""
import sys
def watch(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "urllib.Request"):
        print("sent", event)
        raise OSError
sys.addaudithook(watch)
import zoo
zoo.load({str(standin("omdet")[0])!r}, runtime="openvino").predict({str(samples.COFFEE)!r}, "cup")
print([name for name, module in sys.modules.items() if module and name.startswith("openvino_telemetry")])
"""
    env = environment(ZOO_CACHE=tmp_path / "cache", HOME=tmp_path, CI="")
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, env=env)
    assert result.stdout == "[]\n", result.stderr
    assert not (tmp_path / "intel").exists()


class Brightness(nn.Module):
    def forward(self, pixels):
        return (pixels.float().mean(dim=(1, 2, 3))[:, None, None] / 255,)


class BakesItsSize(nn.Module):
    def forward(self, pixels):
        return (pixels.float().sum(dim=(1, 2, 3))[:, None, None] / 255 / int(pixels[0].numel()),)


class WholeImage(nn.Module):
    def forward(self, brightness, count):
        return torch.tensor([[[0.5, 0.5, 1, 1]]]) + 0 * brightness, brightness * count


class Staged(StagedModel):
    image_stage = Brightness

    def build_stages(self):
        images = [[torch.full((1, side, side + 1, 3), 9, dtype=torch.uint8)] for side in (4, 6)]
        return {
            "image": Stage(self.image_stage(), images),
            "match": Stage(WholeImage(), [[torch.ones(1, 1, 1), torch.ones(n)] for n in (2, 3)]),
        }

    def encode_images(self, pixels):
        return self.run("image", pixels)

    def encode_text(self, phrases):
        return [np.ones(len(phrases), np.float32)]


class HalfConvertible(Staged):
    image_stage = BakesItsSize


class WorseInHalf(Staged):
    def encode_text(self, phrases):
        return [np.full(len(phrases), 1 if self.runtime.precision == "float32" else 0.5, np.float32)]


def test_a_stage_that_converts_wrongly_runs_in_pytorch(tmp_path, caplog):
    for _ in range(2):
        found = toys.load(HalfConvertible, tmp_path, precision="float32").predict(toys.painted(), "white")
        assert list(found) == [("white", pytest.approx(1), (0, 0, 400, 200))]
    assert caplog.text.count("did not convert") == 1 and "'image'" in caplog.text


class ResizesAConstant(nn.Module):
    def forward(self, values):
        return (
            values + nn.functional.interpolate(torch.eye(3)[None, None], values.shape[2:], mode="bicubic"),
        )


def test_what_is_constant_is_computed_when_converting(tmp_path):
    manifest = convert_stages({"only": Stage(ResizesAConstant(), [[torch.ones(1, 1, 8, 8)]])}, tmp_path)
    assert 'type="Interpolate"' not in (tmp_path / manifest["only"]["file"]).read_text()


@pytest.mark.skipif(not has_bfloat16(), reason="this CPU has no bfloat16")
def test_half_precision_must_agree_on_first_use(tmp_path, caplog):
    assert toys.load(Staged, tmp_path / "good").precision == "bfloat16"
    assert [toys.load(WorseInHalf, tmp_path / "bad").precision for _ in range(2)] == ["float32"] * 2
    assert caplog.text.count("Comparing bfloat16") == 2


def test_real_weights_pass_that_check(needs_hub):
    loaders = (partial(zoo.load, "owlvit-b32", precision=kind) for kind in ("bfloat16", "float32"))
    assert agrees_on_samples(*loaders)


def test_auto_takes_a_gpu_in_half_precision_with_batches(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    runtime = Choice.of("auto", "auto", "auto").runtime_for(staged=True)
    assert (runtime.name, runtime.device, runtime.precision, runtime.batch_size) == (
        "torch",
        "cuda",
        "float16",
        8,
    )
    with pytest.raises(zoo.ZooError, match="last GPU is cuda:0"):
        Choice.of("cuda:1", "auto", "auto")
