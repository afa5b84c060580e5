import os
import shutil
import tempfile
from contextlib import chdir
from functools import cache, partial
from pathlib import Path

import pytest
from hypothesis import settings

import zoo
from support import GIRAFFE, OWL_REPO, SHARED

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=100, database=None)
settings.load_profile("seeded")


def pytest_configure(config):
    """Tests convert afresh, and neither read the user's settings nor touch their cache."""
    if not hasattr(config, "workerinput"):
        os.environ["ZOO_CACHE"] = folder = tempfile.mkdtemp(prefix="zoo-test-cache-")
        os.environ.pop("ZOO_CONFIG", None)
        # Two workers' idle threads would otherwise spin on each other's cores.
        os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
        config.add_cleanup(partial(shutil.rmtree, folder, ignore_errors=True))


@pytest.fixture(scope="session", autouse=True)
def _own_folder(tmp_path_factory):
    with chdir(tmp_path_factory.mktemp("cwd")):
        yield


@pytest.fixture(scope="session")
def needs_hub():
    """Real weights and vocabularies. In CI, being without them is a failure and not a skip."""
    from zoo.catalogue import Catalogue
    from zoo.obtaining import obtain

    try:
        obtain(Catalogue()["owlvit-b32"])
    except zoo.WeightsError as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(f"{OWL_REPO} cannot be downloaded: {error}")


@pytest.fixture(scope="session")
def owl(needs_hub):
    return zoo.load("owlvit-b32")


@pytest.fixture(scope="session")
def standin(needs_hub, tmp_path_factory):
    """standin(kind) gives a folder of random weights, and transformers running the same."""
    import standins
    from peer import Peer

    @cache
    def make(kind, small=True):
        folder = tmp_path_factory.mktemp(kind)
        return folder, Peer(*standins.write(kind, folder, small=small))

    return make


@pytest.fixture(scope="session")
def published(needs_hub, tmp_path_factory):
    """published(name) gives a file with the layout of that published checkpoint, filled with seeded noise."""
    from reference import standin
    from reference_cases import REFERENCE

    written = []

    @cache
    def make(name, seed=0):
        written.append(tmp_path_factory.mktemp(name) / "standin.pth")
        standin.write(REFERENCE / name, written[-1], seed)
        return written[-1]

    yield make
    for path in written:  # Pytest would keep gigabytes of them.
        path.unlink()


@pytest.fixture(scope="session")
def detectors(standin):
    """detectors(kind) gives that family with default settings: real for OWL-ViT, or else a stand-in."""
    return cache(lambda kind: zoo.load("owlvit-b32" if kind == "owlvit" else standin(kind)[0]))


@pytest.fixture(scope="session")
def shared() -> Path:
    if not SHARED:
        pytest.skip("ZOO_SHARED does not name the folder of third-party test data")
    return SHARED


@pytest.fixture(scope="session")
def giraffe(shared) -> Path:
    return shared / GIRAFFE


@pytest.fixture
def config(tmp_path, monkeypatch):
    """config(text) makes that the user's zoo.toml."""

    def write(text):
        path = tmp_path / "zoo.toml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        monkeypatch.setenv("ZOO_CONFIG", str(path))
        return path

    return write
