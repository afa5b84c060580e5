"""Running commands on the `blobs` plugin without a new process, and looking at what they wrote."""

import sys
from types import SimpleNamespace

import pytest

import blobs
from zoo.cli.app import main
from zoo.notes import logger


@pytest.fixture(scope="session")
def blobs_path(tmp_path_factory):
    site = tmp_path_factory.mktemp("site")
    return site, blobs.install(site)


@pytest.fixture
def command(blobs_path, tmp_path, monkeypatch, capsys):
    """command("label", ...) runs in `tmp_path`, and gives what `support.cli` does."""
    monkeypatch.syspath_prepend(blobs_path[0])
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(logger, "handlers", [])
    monkeypatch.setattr(logger, "propagate", True)

    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", ["zoo", name, "-m", "blobs", *map(str, arguments)])
        with pytest.raises(SystemExit) as ending:
            main()
        out, err = capsys.readouterr()
        return SimpleNamespace(returncode=ending.value.code, stdout=out, stderr=err)

    return run


def fill_folder(folder, count):
    """Every fifth image is empty."""
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(count):
        boxes = [(number % 90, 10, 100 + number % 70, 60 + number % 110)] if number % 5 else []
        blobs.scene(red=boxes).save(folder / f"{number}.png")
    return folder


def snapshot(folder):
    """Every file but the zoo's own records."""
    files = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*") if path.is_file()}
    return {name: path.read_bytes() for name, path in files.items() if not name.startswith(".zoo/")}
