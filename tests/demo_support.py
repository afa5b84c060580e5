"""Running `zoo demo`, and visiting it."""

import os
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest
from gradio_client import Client, handle_file

import toys
from support import ROOT, environment

_QUIET_CHROMIUM = """--disable-background-networking --disable-component-update --disable-sync --disable-quic
    --no-first-run --use-fake-device-for-media-stream --use-fake-ui-for-media-stream""".split()
_TOY_PLUGIN = """
from pathlib import Path
from zoo.plugin import Ability, Family, Scoring, hookimpl

ZOO_INTERFACE = 1
ABILITIES = {
    "Colours": {Ability.OPEN_VOCABULARY},
    "Primaries": {Ability.FIXED_CLASSES},
    "Talkative": {Ability.OPEN_VOCABULARY, Ability.CAPTIONS, Ability.MASKS, Ability.QUESTIONS},
    "Mapmaker": {Ability.OPEN_VOCABULARY, Ability.MASKS, Ability.SEGMENTATION},
    "Filler": {Ability.BOX_MASKS},
}

@hookimpl
def zoo_families():
    return [
        Family(name=name.lower(), model=f"toys:{name}", abilities=abilities, scoring=Scoring.INDEPENDENT)
        for name, abilities in ABILITIES.items()
    ]

@hookimpl
def zoo_catalogue():
    return Path(__file__).with_name("zoo.toml")
"""


@dataclass
class Demo:
    url: str
    process: subprocess.Popen
    temporary: Path
    log: Path
    env: dict

    def client(self, **options):
        return Client(self.url, verbose=False, analytics_enabled=False, **options)

    def files(self):
        return [path for path in self.temporary.glob("zoo-demo-*/**/*") if path.is_file()]


def predict(client, image, queries, model=None):
    return client.predict(image=handle_file(image), queries=queries, model=model, api_name="/predict")


def toy_weights(folder, size=10):
    folder.mkdir(parents=True)
    (folder / "config.json").write_text("{}")
    (folder / "model.safetensors").write_bytes(bytes(size))
    return folder


def install_toys(site, more=""):
    """A plugin with a model of each toy, named in lower case. Gives the variables that make it installed."""
    weights = toy_weights(site / "weights")
    catalogue = "".join(
        f'[models.{name}]\nfamily = "{name}"\npath = "{weights}"\nthreshold = 0.9\nlicence = "CC0"\n'
        for name in ("colours", "primaries", "talkative", "mapmaker", "filler")
    )
    toys.install(site, "toy", _TOY_PLUGIN, catalogue + more)
    paths = [site, ROOT / "tests", *filter(None, [os.environ.get("PYTHONPATH")])]
    (site / "zoo.toml").write_text('mask_provider = "filler"')
    return {"PYTHONPATH": os.pathsep.join(map(str, paths)), "ZOO_CONFIG": site / "zoo.toml"}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextmanager
def running(folder, *arguments, **env):
    temporary, log = folder / "temporary", folder / "demo.log"
    temporary.mkdir(parents=True)
    command = [sys.executable, "-m", "zoo", "demo", "--port", *map(str, [free_port(), *arguments])]
    settings = {"stdout": subprocess.PIPE, "text": True, "env": environment(TMPDIR=temporary, **env)}
    with (
        log.open("w") as errors,
        subprocess.Popen(command, stderr=errors, **settings) as process,
    ):
        try:
            url = process.stdout.readline().strip()
            assert url.startswith("http://"), log.read_text()
            yield Demo(url, process, temporary, log, env)
        finally:
            process.terminate()
            try:
                process.wait(30)
            finally:
                process.kill()


@contextmanager
def chromium():
    """In CI, being without it is a failure and not a skip."""
    from playwright.sync_api import sync_playwright

    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on the PATH")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=program, args=_QUIET_CHROMIUM) as browser,
    ):
        yield browser


def settling(page):
    """Waits for the events of a loading page. A test types faster than its controls come to life."""
    return page.expect_response(lambda response: "/queue/data" in response.url)


@contextmanager
def visiting(browser, url, *, login=False, **options):
    """A page that may ask nothing of other hosts, and whose scripts may not fail."""
    faults = []

    def refuse(route):
        faults.append(route.request.url)
        route.abort()

    with browser.new_context(**{"viewport": {"width": 1360, "height": 900}, **options}) as context:
        context.route(lambda asked: not asked.startswith(url), refuse)
        context.set_default_timeout(60_000)
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(str(error)))
        if login:
            page.goto(url)
        else:
            with settling(page):
                page.goto(url)
        yield page
    assert not faults
