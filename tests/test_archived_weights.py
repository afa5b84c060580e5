"""Checkpoints that their authors publish together, in one archive."""

import io
import os
import tarfile
import zipfile
from contextlib import contextmanager
from dataclasses import replace

import pytest
import torch

import zoo
from support import serving
from zoo import cache
from zoo.catalogue import Catalogue
from zoo.nn import read_tensors
from zoo.obtaining import is_on_disk, obtain

UNC, PLUS = "unc_best_checkpoint.pth", "unc+_best_checkpoint.pth"

pytestmark = pytest.mark.usefixtures("needs_hub")  # For the tokenizer.


def checkpoint(value):
    torch.save({"model": {"weight": torch.tensor(value)}, "epoch": 9}, content := io.BytesIO())
    return content.getvalue()


def packed(files, kind="gz"):
    """A string in place of a file's bytes makes it a link to that path."""
    content = io.BytesIO()
    if kind == "zip":
        with zipfile.ZipFile(content, "w") as bundle:
            for name, body in files.items():
                bundle.writestr(name, body)
        return content.getvalue()
    with tarfile.open(fileobj=content, mode=f"w:{kind}") as tape:
        for name, body in files.items():
            member = tarfile.TarInfo(name)
            if isinstance(body, str):
                member.type, member.linkname, body = tarfile.SYMTYPE, body, b""
            member.size = len(body)
            tape.addfile(member, io.BytesIO(body))
    return content.getvalue()


@pytest.fixture
def published_as(config, tmp_path, monkeypatch):
    """Yields the entries of two checkpoints in that archive, and the server's requests."""
    monkeypatch.setenv("ZOO_CACHE", str(tmp_path / "cache"))

    @contextmanager
    def serve(archive):
        with serving(lambda _: (200, {}, archive)) as (url, requests):
            entry = f'family = "pseudo-q"\nurl = "{url}/f/?dl=1"\nfile'
            config(f'[models.one]\n{entry} = "{UNC}"\n[models.two]\n{entry} = "{PLUS}"')
            yield Catalogue()["one"], Catalogue()["two"], requests

    return serve


@pytest.mark.parametrize("kind", ["gz", "", "zip"])
def test_one_download_serves_every_member(published_as, kind):
    files = {f"all/._{UNC}": b"macOS", "all/log.txt": b"", "all/broken.pth": b"?"}
    files |= {f"all/{UNC}": checkpoint(1.0), f"all/{PLUS}": checkpoint(2.0)}
    with published_as(packed(files, kind)) as (one, two, requests):
        assert not is_on_disk(two)
        assert read_tensors(obtain(one))["weight"] == 1
        assert is_on_disk(two) and read_tensors(found := obtain(two))["weight"] == 2
    assert len(requests) == 1
    assert {path.suffix for path in found.folder.iterdir()} <= {".safetensors", ".lock"}


def test_force_replaces_a_damaged_member(published_as):
    with published_as(packed({UNC: checkpoint(1.0)})) as (one, _, _):
        obtain(one).weights.write_bytes(b"damaged")
        assert read_tensors(obtain(replace(one, tokenizer=None), force=True))["weight"] == 1


def test_nothing_is_written_outside_or_read_through_a_link(published_as, tmp_path):
    with published_as(packed({f"../../../{UNC}": checkpoint(1.0)})) as (one, _, _):
        with pytest.raises(zoo.WeightsError, match="lies outside"):
            obtain(one)
        assert not list(tmp_path.rglob(f"{UNC}*"))
    (private := tmp_path / "private.pth").write_bytes(checkpoint(3.0))
    with (
        published_as(packed({UNC: str(private)})) as (one, _, _),
        pytest.raises(zoo.WeightsError, match="has no"),
    ):
        obtain(one)


def test_a_missing_member_costs_no_second_download(published_as):
    with published_as(packed({PLUS: checkpoint(2.0)})) as (one, two, requests):
        for _ in range(2):
            with pytest.raises(zoo.WeightsError, match=rf"has no {UNC}\. It has unc\+"):
                obtain(one)
        assert is_on_disk(two) and len(requests) == 1


def encrypted(archive):
    """A zip whose one member is marked as needing a password."""
    flags = archive.index(b"PK\x01\x02") + 8
    return archive[:flags] + b"\x01" + archive[flags + 1 :]


@pytest.mark.parametrize(
    "archive",
    [
        b"<html>Please log in</html>",
        packed({UNC: os.urandom(9000)})[:5000],
        encrypted(packed({UNC: b""}, "zip")),
    ],
    ids=["page", "cut short", "encrypted"],
)
def test_a_damaged_archive_is_named(published_as, archive):
    with (
        published_as(archive) as (one, _, _),
        pytest.raises(zoo.WeightsError, match=r"unpack .*pull --force one"),
    ):
        obtain(one)
    assert not list(cache.root().rglob("*.safetensors"))


def test_a_mirror_holds_plain_model_folders(config):
    config('mirror = "my-org"')
    entry = Catalogue()["pseudo-q-flickr"]
    assert (entry.repo, entry.file) == ("my-org/pseudo-q-flickr", None)
