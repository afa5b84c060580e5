"""`zoo label` a second time: after a kill, after corrections, and on a Ray cluster."""

# ruff: noqa: F811  The fixtures are imported.
import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from blobs import scene, write_video
from label_support import blobs_path, command, fill_folder, snapshot  # noqa: F401
from support import ROOT, assert_one_line_error, cli, environment, serving
from zoo.data import read_dataset
from zoo.labelling.cluster import Cluster
from zoo.labelling.workspace import Workspace

LABEL = "label", "photos", "red", "--out", "set"

# Imports once, and then runs the command in forks. Each dies at a chosen call that changes the disk.
KILLER = """
import os, random, signal, sys
import blobs, zoo.loading, zoo.runtimes.converted, zoo.labelling.sheet, zoo.labelling.running, zoo.video
from zoo.cli.app import main
from zoo.journal import Journal

def fatal(function):
    def wrapped(*arguments):
        global left
        if (left := left - 1) == 0:
            os.kill(os.getpid(), signal.SIGKILL)
        return function(*arguments)
    return wrapped

seeded, kills = random.Random(int(sys.argv.pop())), 0
os.replace, os.fsync, Journal._append = fatal(os.replace), fatal(os.fsync), fatal(Journal._append)
while True:
    left = seeded.randrange(1, 45)
    if not (child := os.fork()):
        main()
    if (status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])) != -signal.SIGKILL:
        print(kills)
        sys.exit(status)
    kills += 1
"""
HEAD = """
from zoo.labelling.cluster import connected
with connected("local", None, "cpu"):
    import ray
    print(ray.get_runtime_context().gcs_address, flush=True)
    input()
    print(ray.get(ray.put("answers")))
"""


@pytest.fixture
def calls(tmp_path, monkeypatch):
    """calls() gives how many images the model has seen since it was last called."""
    (folder := tmp_path / "calls").mkdir()
    monkeypatch.setenv("BLOBS_CALLS", str(folder))

    def count():
        seen = sum(path.stat().st_size for path in folder.iterdir())
        for path in folder.iterdir():
            path.unlink()
        return seen

    return count


@pytest.fixture
def photos(tmp_path):
    return fill_folder(tmp_path / "photos", 6)


def boxes_by_name():
    return {one.path.name: one.boxes.round().tolist() for one in read_dataset("set").samples}


@pytest.mark.parametrize(
    ("kind", "seed"),
    [
        ("yolo", 0),
        *(pytest.param(k, s, marks=pytest.mark.full) for k in ("coco", "yolo", "voc") for s in (1, 2)),
    ],
)
def test_killed_at_any_write_it_ends_as_an_unbroken_run(command, blobs_path, tmp_path, kind, seed):
    fill_folder(tmp_path / "photos", 20)
    write_video("clip.mp4", 20)
    arguments = f"label photos clip.mp4 red --format {kind} --val 0.3 --every 2 --out".split()
    assert command(*arguments, "unbroken").returncode == 0
    killer = [sys.executable, "-c", KILLER, *arguments, "set", "-m", "blobs", str(seed)]
    result = subprocess.run(killer, capture_output=True, text=True, env=environment(PYTHONPATH=blobs_path[1]))
    assert result.returncode == 0 and int(result.stdout.splitlines()[-1]) >= 4, result.stderr
    assert snapshot(tmp_path / "set") == snapshot(tmp_path / "unbroken") and "changes" not in result.stderr


@pytest.mark.parametrize(("options", "advice"), [([], "command goes on"), (["--fresh"], "without --fresh")])
def test_ctrl_c_says_how_to_go_on(command, photos, monkeypatch, options, advice):
    def add_and_stop(*arguments, add=Workspace.add):
        add(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Workspace, "add", add_and_stop)
        assert_one_line_error(command(*LABEL, *options), 130, "Progress is saved", advice)
    assert "1 images are done" in command(*LABEL).stderr and len(read_dataset("set")) == 6


@pytest.mark.parametrize(("name", "options"), [("label", []), ("pseudo", ["--attribute", "none"])])
def test_a_run_of_the_first_format_goes_on(command, calls, name, options):
    shutil.copytree(ROOT / f"tests/stored/{name}-format-1", "set")
    shutil.copytree("set/images", "photos")
    scene(red=[(5, 6, 70, 80)]).save("photos/new.png")
    result = command(name, "photos", "patch", *options, "--out", "set")
    assert result.stderr == "Going on from an earlier run: 2 images are done.\n" and calls() == 1
    command(name, "photos", "patch", *options, "--out", "unbroken")
    assert snapshot(Path("set")) == snapshot(Path("unbroken"))


def test_only_new_and_changed_files_are_labelled(command, photos, calls):
    write_video("clip.mp4", 5)
    command(*LABEL, "clip.mp4")
    first = snapshot(Path("set"))
    assert calls() == 11
    assert "11 images are done" in command(*LABEL, "clip.mp4").stderr
    assert calls() == 0 and snapshot(Path("set")) == first
    scene(red=[(1, 2, 30, 40)]).save(photos / "0.png")
    scene(red=[(5, 6, 70, 80)]).save(photos / "new.png")
    write_video("clip.mp4", 2)
    (photos / "1.png").touch()
    (photos / "2.png").rename(photos / "renamed.png")
    assert "beside their earlier versions" in command(*LABEL, "clip.mp4").stderr
    boxes = boxes_by_name()
    assert calls() == 4 and (boxes["0-2.png"], boxes["new.png"]) == ([[1, 2, 30, 40]], [[5, 6, 70, 80]])
    assert len(boxes) == len(list(Path("set/images").iterdir())) == 15
    second = snapshot(Path("set"))
    assert all(second[name] == content for name, content in first.items() if "images" in str(name))
    assert_one_line_error(command(*LABEL, "clip.mp4", "--fresh"), 1, "images/0.png", "gone or changed")
    command(*LABEL, "clip.mp4")
    assert calls() == 0 and snapshot(Path("set")) == second


def test_a_deleted_image_leaves_a_corrected_coco_file(command, photos):
    command(*LABEL)
    with Path("set/instances.json").open("a") as file:
        file.write("\n")
    Path("set/images/1.png").unlink()
    command(*LABEL)
    assert sorted(boxes_by_name()) == [f"{number}.png" for number in (0, 2, 3, 4, 5)]


def test_a_moved_source_is_known_and_another_is_added(command, photos, calls):
    command(*LABEL)
    first = boxes_by_name()
    photos.rename("moved")
    command("label", "moved", "./moved/", "red", "--out", "set")
    assert calls() == 6 and boxes_by_name() == first
    Path("more").mkdir()
    scene(red=[(9, 9, 99, 99)]).save("more/1.png")
    assert "stay in the set" in command("label", "more", "red", "--out", "set").stderr
    assert boxes_by_name() == first | {"1-2.png": [[9, 9, 99, 99]]}


def test_a_link_follows_its_source_and_keeps_its_corrections(command, photos):
    command(*LABEL, "--link")
    listing = Path("set/instances.json")
    listing.write_text(listing.read_text().replace('"bbox": [1.0,', '"bbox": [7.0,'))
    corrected = boxes_by_name()
    (photos / "1.png").rename(photos / "renamed.png")
    command(*LABEL, "--link")
    assert boxes_by_name() == corrected and corrected["1.png"][0][0] == 7
    assert Path("set/images/1.png").readlink() == photos / "renamed.png"


def test_an_output_within_the_source_is_not_labelled_again(command, photos):
    for _ in range(2):
        assert "6 images" in command("label", "photos", "red", "--out", "photos/set").stdout
    assert_one_line_error(command("label", "photos/set/images", "red", "--out", "photos/set"), 2, "itself")


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        (["blue"], 'queries (was ["red"])'),
        (["--class", "warm=red"], "--class (was not given)"),
        (["-m", "other-blobs"], 'model (was "blobs with the weights '),
        (["--threshold", 0.7], "--threshold (was 0.5)"),
        (["--format", "yolo"], '--format (was "coco")'),
        (["--masks"], "--masks (was false)"),
        (["--not", "car"], "--not (was not given)"),
    ],
)
def test_another_run_is_refused_until_fresh(command, photos, more, cause):
    command(*LABEL)
    first = snapshot(Path("set"))
    assert_one_line_error(command(*LABEL, *more), 1, f"differs in {cause}", "--fresh")
    assert snapshot(Path("set")) == first
    assert command(*LABEL, *more, "--fresh").returncode == command(*LABEL[:-1], "new", *more).returncode == 0
    assert snapshot(Path("set")) == snapshot(Path("new"))


def test_corrections_to_label_files_survive(command, photos):
    arguments = *LABEL, "--format", "yolo"
    command(*arguments)
    Path("set/labels/1.txt").write_text("0 0.5 0.5 0.1 0.1\n")
    Path("set/images/2.png").unlink()
    Path("set/labels/3.txt").unlink()
    scene(red=[(5, 6, 70, 80)]).save(photos / "1.png")
    notes = command(*arguments).stderr
    assert "Kept the changes that were made to labels/1.txt" in notes and "images/2.png" in notes
    boxes = boxes_by_name()
    assert boxes["1.png"] == [[90, 90, 110, 110]] and "2.png" not in boxes and boxes["3.png"]
    assert not Path("set/labels/2.txt").exists()
    corrected = snapshot(Path("set"))
    assert_one_line_error(command(*arguments, "--fresh"), 1, "labels/1.txt")
    assert snapshot(Path("set")) == corrected


def test_new_images_join_a_corrected_coco_file(command, photos):
    command(*LABEL)
    content = json.loads(Path("set/instances.json").read_text())
    content["categories"][0]["id"] = 7
    content["annotations"] = [content["annotations"][0] | {"bbox": [1, 1, 9, 9], "category_id": 7}]
    del content["images"][3]
    Path("set/instances.json").write_text(json.dumps(content))
    corrected = boxes_by_name()
    for name in ("new.png", "newer.png"):
        scene(red=[(5, 6, 70, 80)]).save(photos / name)
        corrected[name] = [[5, 6, 70, 80]]
        for _ in range(2):
            assert "Kept the changes" in command(*LABEL).stderr
            assert boxes_by_name() == corrected


def test_an_emptied_folder_starts_over(command, photos):
    command(*LABEL)
    first = snapshot(Path("set"))
    shutil.rmtree("set/images")
    assert command(*LABEL).returncode == 0 and snapshot(Path("set")) == first
    shutil.rmtree("set/images")
    Path("set/instances.json").unlink()
    assert command(*LABEL, "blue").returncode == 0 and len(read_dataset("set")) == 6


@pytest.mark.parametrize(
    ("resources", "workers", "device", "expected"),
    [
        ({"CPU": 2}, None, "auto", (2, 1, 0)),
        ({"CPU": 64}, None, "auto", (16, 4, 0)),
        ({"CPU": 16, "GPU": 8}, None, "auto", (8, 2, 1)),
        ({"CPU": 16, "GPU": 8}, None, "cpu", (4, 4, 0)),
        ({"CPU": 2, "GPU": 2}, 5, "cuda", (5, 0.33, 0.33)),
    ],
)
def test_workers_fit_the_cluster(resources, workers, device, expected):
    assert Cluster.fitting(resources, workers, device) == Cluster(*expected)


def wait_for(condition, process):
    while not (value := condition()):
        assert process.poll() is None, process.communicate()[1]
        time.sleep(0.02)
    return value


@pytest.mark.parametrize("victim", ["worker", pytest.param("command", marks=pytest.mark.full)])
def test_ray_gives_the_same_files_despite_a_kill(command, blobs_path, tmp_path, victim):
    fill_folder(tmp_path / "photos", 70)
    Path("photos/broken.jpg").touch()
    write_video("clip.mp4", 10)
    arguments = ["label", "photos", "clip.mp4", "red", "--masks", "--val", "0.2", "-m", "blobs"]
    command(*arguments, "--out", "unbroken")
    (busy := tmp_path / "busy").mkdir()

    def working():
        """The two workers, once one is within its second batch."""
        counts = {int(path.name): path.stat().st_size for path in busy.iterdir()}
        return len(counts) == 2 and max(counts.values()) > 9 and sorted(counts, key=counts.get)

    # Whatever Ray asks of the web would arrive at this proxy.
    with serving(lambda path: (404, {}, b"")) as (proxy, requests):
        env = environment(PYTHONPATH=blobs_path[1], BLOBS_CALLS=busy, BLOBS_SECONDS=0.08, HOME=tmp_path)
        env |= {"http_proxy": proxy, "https_proxy": proxy, "no_proxy": "127.0.0.1,localhost"}
        on_ray = [sys.executable, "-m", "zoo", *arguments, "--ray", "--out", "set", "--workers", "2"]
        process = subprocess.Popen(on_ray, env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        try:
            workers = wait_for(working, process)
            cluster = psutil.Process(process.pid).children(recursive=True)
            sockets = [one for part in cluster if is_alive(part) for one in part.net_connections("tcp")]
            scripts = [word for part in cluster if is_alive(part) for word in part.cmdline()]
            if victim == "command":
                wait_for(lambda: any(Path("set").glob("images/*/*")), process)
            psutil.Process(workers[-1] if victim == "worker" else process.pid).kill()
            process.wait(300)
        finally:
            process.kill()
        # After a kill of the command, two agents of Ray's take over a minute to notice.
        for part in (left := list(filter(is_alive, psutil.wait_procs(cluster, 3)[1]))):
            part.kill()
        assert victim == "command" or not left
        notes = process.communicate()[1]
        if victim == "command":
            notes = subprocess.run(on_ray, env=env, capture_output=True, text=True, timeout=300).stderr
            assert "Going on from an earlier run" in notes
    assert snapshot(tmp_path / "set") == snapshot(tmp_path / "unbroken"), notes
    assert "broken.jpg" in notes and len(notes.splitlines()) < 6, notes
    listening = {one.laddr.ip.removeprefix("::ffff:") for one in sockets if one.status == "LISTEN"}
    assert listening <= {"127.0.0.1", "::1"}
    assert not requests and not any(word.endswith("dashboard.py") for word in scripts)


@pytest.mark.full
def test_a_running_cluster_is_used_and_left_running(command, blobs_path, photos, tmp_path):
    command(*LABEL[:-1], "unbroken")
    env = environment(PYTHONPATH=blobs_path[1], HOME=tmp_path, RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", HEAD], env=env, cwd=blobs_path[0], **pipes) as head:
        result = cli(*LABEL, "-m", "blobs", "--ray", head.stdout.readline().strip(), **env)
        assert result.returncode == 0 and "1 Ray worker" in result.stderr, result.stderr
        assert head.communicate("\n")[0].strip() == "answers"
    assert snapshot(tmp_path / "set") == snapshot(tmp_path / "unbroken")


@pytest.mark.full
def test_a_batch_that_kills_every_worker_ends_the_run(command, blobs_path, photos, tmp_path):
    result = cli(*LABEL, "-m", "blobs", "--ray", PYTHONPATH=blobs_path[1], HOME=tmp_path, BLOBS_CRASH=1)
    assert result.returncode == 1 and "died 5 times" in result.stderr.splitlines()[-1], result.stderr


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
