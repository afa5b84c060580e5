"""The manual's commands and snippets work as printed, and the README's models are the catalogue's."""

import json
import re
import shlex
import shutil
from contextlib import chdir

import av
import pytest
import typer
from PIL import Image

from support import ROOT
from zoo import samples
from zoo.catalogue import Catalogue
from zoo.cli.app import app
from zoo.config import VERIFIED

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# Their snippets need a running server, a GPU or a plugin, and have tests of their own.
TESTED_ELSEWHERE = {"demo.md", "plugins.md", "atss-efl.md"}
QUICK = {"predict", "label", "eval", "list", "info"}


def blocks(page, language):
    return re.findall(rf"^ *```{language}\n(.*?)^ *```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


def commands(page):
    for line in "".join(blocks(page, "sh")).splitlines():
        if found := re.search(r"(?:^|&& |-m ) *zoo (.*)", line):
            words = shlex.split(found[1], comments=True)
            yield words[: words.index(">")] if ">" in words else words


def is_quick(words):
    model = words[words.index("-m") + 1] if "-m" in words else "owlvit-b32"
    return words[0] in QUICK and model == "owlvit-b32" and "--ray" not in words


COMMANDS = {shlex.join(words): words for page in PAGES for words in commands(page)}


@pytest.fixture
def readers_folder(owl, tmp_path, config):
    """With the files that the examples name."""
    config('default = "owlvit-b32"')
    labels = {
        "images": [{"id": 1, "file_name": "photo.jpg", "width": 600, "height": 400}],
        "annotations": [{"id": 1, "image_id": 1, "category_id": 1, "bbox": [75, 68, 405, 322]}],
        "categories": [{"id": 1, "name": "RBC"}],
    }
    texts = {
        "animals.txt": "cat\ndog\n",
        "results.json": json.dumps([labels["annotations"][0] | {"score": 1}]),
    }
    photos = ["street.jpg", "yard.jpg", "photos/0001.jpg", "photos/0002.jpg", "zoo/samples/coffee.jpg"]
    photos += ["photo.jpg", "cells/photo.jpg", "coco/val2017/photo.jpg"]
    for name in ("instances.json", "cells/test.json", "coco/annotations/instances_val2017.json"):
        texts[name] = json.dumps(labels)
    with chdir(tmp_path):
        for name in (*photos, *texts):
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(texts[name]) if name in texts else shutil.copy(samples.COFFEE, name)
        with av.open("drive.mp4", "w") as video:
            stream = video.add_stream("mpeg4", rate=5, width=600, height=400)
            for frame in [av.VideoFrame.from_image(Image.open(samples.COFFEE)), None]:
                video.mux(stream.encode(frame))
        yield tmp_path


@pytest.mark.parametrize("line", COMMANDS)
def test_a_command_has_only_real_options(line):
    name, *arguments = COMMANDS[line]
    command = typer.main.get_command(app).commands[name]
    assert command.make_context(name, arguments).params


@pytest.mark.parametrize("line", [line for line, words in COMMANDS.items() if is_quick(words)])
def test_a_quick_command_runs(readers_folder, line, capsys):
    assert not typer.main.get_command(app).main(COMMANDS[line], standalone_mode=False)
    assert capsys.readouterr().out or COMMANDS[line][0] == "label"


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if blocks(page, "python") and page.name not in TESTED_ELSEWHERE],
    ids=lambda page: page.name,
)
def test_a_pages_snippets_run(readers_folder, page):
    names = {}
    exec("\n".join(["import zoo", *blocks(page, "python")]), names)
    assert names.keys() & {"found", "result"}


def test_the_readme_describes_each_checkpoint():
    rows = [line for line in PAGES[0].read_text("utf-8").splitlines() if line.startswith("| `")]
    for name, entry in Catalogue().entries.items():
        if entry.repo or entry.url:
            (row,) = (row for row in rows if f"`{name}`" in row.split("|")[1])
            source = entry.repo.partition("/")[0] if entry.repo else entry.url.split("/")[2]
            assert all(text in row for text in (source, entry.licence, VERIFIED[entry.verified])), name
