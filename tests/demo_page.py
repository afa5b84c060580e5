"""Visiting the demo's page in Chromium."""

import json
import os
import re
import shlex
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=60_000)
_QUIET_CHROMIUM = """--disable-background-networking --disable-component-update --disable-sync --disable-quic
    --no-first-run --use-fake-device-for-media-stream --use-fake-ui-for-media-stream""".split()


@contextmanager
def chromium():
    """In CI, being without it is a failure and not a skip."""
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


def upload(page, path):
    if (remove := page.get_by_label("Remove Image")).is_visible():
        remove.click()
    page.locator("#image input[type=file]").set_input_files(path)
    page.wait_for_function("document.querySelector('#image img')?.naturalWidth > 0")
    expect(page.locator("#result .result")).to_have_count(0)


def search(page, text):
    page.locator("#text textarea").fill(text)
    page.locator("#text textarea").press("Enter")


def choose(page, name):
    page.locator("#model input").click()
    page.get_by_role("option", name=re.compile(f"^{name} ")).click()
    expect(page.locator("#result")).to_contain_text("Add an image")


def labels(page):
    return page.locator("#result td .label")


def command(page):
    return shlex.split(page.locator("#command textarea").input_value())


def download(page, kind):
    with page.expect_download() as arriving:
        page.get_by_role("button", name=f"Download {kind}").click()
    return arriving.value


def downloaded_record(page):
    return json.loads(download(page, "JSON").path().read_text())
