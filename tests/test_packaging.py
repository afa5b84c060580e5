"""The package works when installed outside the checkout."""

import json
import subprocess
import sys

import pytest

from support import ROOT, environment


def pip(*arguments):
    subprocess.run([sys.executable, "-m", "pip", *arguments, "-q", "--no-deps"], check=True)


@pytest.mark.parametrize("origin", ["wheel", pytest.param("git", marks=pytest.mark.full)])
def test_installed(owl, tmp_path, origin):
    if origin == "wheel":
        pip("wheel", ROOT, "--wheel-dir", tmp_path)
        (source,) = tmp_path.glob("*.whl")
    elif (ROOT / ".git").exists():
        source = f"git+{ROOT.as_uri()}"
    else:
        pytest.skip("this is not a git checkout")
    site = tmp_path / "site"
    pip("install", source, "--target", site)
    settings = {"cwd": tmp_path, "env": environment(PYTHONPATH=site), "text": True}
    where = "import zoo, zoo_owl; print(zoo.__file__, zoo_owl.__file__)"
    assert subprocess.check_output([sys.executable, "-c", where], **settings).count(str(site)) == 2
    command = [
        site / "bin/zoo",
        "predict",
        site / "zoo/samples/coffee.jpg",
        "cup",
        "-m",
        "owlvit-b32",
        "--json",
    ]
    assert json.loads(subprocess.check_output(command, **settings))["detections"][0]["label"] == "cup"
