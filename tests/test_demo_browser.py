"""The page in Chromium, with OWL-ViT's real weights and with toys whose answers are known."""

import json
import re
from threading import Event
from zipfile import ZipFile

import numpy as np
import pytest
from PIL import ExifTags, Image
from playwright.sync_api import expect

import blobs
import toys
from demo_page import (
    choose,
    chromium,
    command,
    download,
    downloaded_record,
    labels,
    search,
    settling,
    upload,
    visiting,
)
from demo_support import predict, running
from support import cli, hub_of, records, serving
from toys import install_toys, toy_weights
from zoo import samples
from zoo_demo import limits

_WEIGHTS_MAY_ARRIVE = Event()
_ON_THE_HUB = """
[models.refused]
family = "colours"
repo = "example/refused"
[models.slow]
family = "colours"
repo = "example/slow"
size_mb = 5
"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def demo(browser, owl, tmp_path_factory):
    """Its Hub refuses the first default, and its cache holds only the second."""
    from zoo.hub import storage

    folder = tmp_path_factory.mktemp("demo")
    (folder / "hub").mkdir()
    (folder / "hub" / storage(owl.entry.repo).name).symlink_to(storage(owl.entry.repo))
    hub = hub_of({"example/refused": 403, "example/slow": toy_weights(folder / "slow")})

    def respond(path):
        if path.endswith("slow/resolve/main/model.safetensors"):
            _WEIGHTS_MAY_ARRIVE.wait(60)
        return hub(path)

    env = install_toys(folder / "site", _ON_THE_HUB)
    with (
        serving(respond) as (url, _),
        running(folder, HF_ENDPOINT=url, HF_HUB_CACHE=folder / "hub", **env) as demo,
    ):
        yield demo
        assert "Traceback" not in demo.log.read_text()


@pytest.fixture
def page(browser, demo):
    with visiting(browser, demo.url, permissions=["camera", "clipboard-read", "clipboard-write"]) as page:
        yield page


@pytest.fixture
def flag(tmp_path):
    toys.painted(red=(0, 0), blue=(3, 3)).save(tmp_path / "flag.png")
    return tmp_path / "flag.png"


def assert_same_as_its_command(page, demo, image):
    record = downloaded_record(page)
    assert [record] == records(cli(*command(page)[1:], "--json", cwd=image.parent, **demo.env))
    return record


def test_example_threshold_new_query_and_downloads(page, owl):
    expect(page.locator("#model input")).to_have_value(
        "owlvit-b32 · open vocabulary · 613 MB · Apache-2.0 · downloaded"
    )
    page.get_by_role("button", name="Try: cup").click()
    queries = samples.QUERIES[samples.COFFEE]
    expect(labels(page)).to_have_text(owl.predict(samples.COFFEE, queries).labels)
    expect(page.locator(".timing")).to_contain_text(f"s on {owl.device}")
    expect(page.locator(".count")).to_have_text(["cup 1", "spoon 1", "saucer 1"])
    picture, timing = page.locator("img.picture").get_attribute("src"), page.locator(".timing").inner_text()

    page.locator("#text textarea").fill("not searched for")  # Running the model would show.
    only_the_best = f"{owl.predict(samples.COFFEE, queries).scores[:2].mean():.2g}"
    for threshold in ("0.03", "0.55", only_the_best):
        page.locator("#threshold input[type=range]").fill(threshold)
        found = owl.predict(samples.COFFEE, queries, threshold=float(threshold))
        expect(page.locator("#command textarea")).to_have_value(re.compile(f"--threshold {threshold}"))
        expect(labels(page)).to_have_text(found.labels)
    assert page.locator("img.picture").get_attribute("src") != picture
    assert page.locator(".timing").inner_text() == timing

    record = downloaded_record(page)
    assert [record] == records(cli(*command(page)[1:], "--json", cwd=samples.COFFEE.parent))
    assert [detection["label"] for detection in record["detections"]] == ["saucer"]
    saved = download(page, "picture")
    assert saved.suggested_filename == "coffee-found.jpg"
    assert np.abs(np.asarray(Image.open(saved.path()), int) - np.asarray(found.draw())).mean() < 3
    with ZipFile(download(page, "crops").path()) as archive:
        assert Image.open(archive.open("001-saucer.jpg")).size == found.crops()[0].size

    page.locator("#threshold input[type=range]").fill("0.2")
    search(page, "spoon")
    expect(labels(page)).to_have_text(["spoon"])


def test_awkward_files_give_the_boxes_of_the_command_line(browser, owl, tmp_path):
    photo, exif = Image.open(samples.COFFEE), Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    photo.rotate(90, expand=True).save(tmp_path / "rotated.jpg", exif=exif)
    Image.fromarray(np.asarray(photo.convert("L"), np.uint16) * 16).save(tmp_path / "deep.png")
    clear = photo.convert("RGBA")
    clear.paste((0, 0, 0, 0), (0, 0, 70, 400))
    clear.save(tmp_path / "clear.png")
    photo.save(tmp_path / "phone.heic")
    names = ["rotated.jpg", "deep.png", "clear.png", "phone.heic"]
    printed = records(cli("predict", *names, "cup", "spoon", "-m", "owlvit-b32", "--json", cwd=tmp_path))

    # A server of its own, since a phrase's last digit depends on the batch that first encoded it.
    with running(tmp_path, "-m", "owlvit-b32") as demo, visiting(browser, demo.url) as page:
        client = demo.client()
        for expected in printed:
            assert expected["detections"] and (expected["width"], expected["height"]) == (600, 400)
            upload(page, tmp_path / expected["image"])
            search(page, "cup, spoon")
            assert downloaded_record(page) == expected
            assert predict(client, tmp_path / expected["image"], ["cup", "spoon"]) == expected


def test_the_page_explains_its_answer(page):
    upload(page, samples.COFFEE)
    search(page, "blue cup, <b>spoon</b>")
    page.get_by_text("How the queries were read").click()
    reasons = page.locator("#result .reasons pre")
    expect(reasons).to_contain_text(
        re.compile(r"colour: blue\s+dropped .* fits better\); below the threshold")
    )
    expect(reasons).to_contain_text("'<b>spoon</b>'")


def test_queries_stay_text(page, flag):
    queries = ["<b>x</b>", "=1+1", "${1+1} {{value}} @children", "../$(up) 'a'"]
    choose(page, "colours")
    expect(page.locator("#threshold input[type=range]")).to_have_value("0.9")
    upload(page, flag)
    page.locator("#threshold input[type=range]").fill("0")
    search(page, ", ".join(queries))
    expect(page.locator(".count")).to_have_text([f"{query} 16" for query in queries])
    assert set(labels(page).all_inner_texts()) == set(queries) and command(page)[3:7] == queries
    assert {detection["label"] for detection in downloaded_record(page)["detections"]} == set(queries)
    with ZipFile(download(page, "crops").path()) as archive:
        assert len(archive.namelist()) == 64
        assert all(re.fullmatch(r"\d{3}[-\w]+\.jpg", name) for name in archive.namelist())
    expect(page.locator("#result b")).to_have_count(0)

    choose(page, "primaries")
    search(page, "<b>x</b>")
    expect(page.locator("#result [role=alert]")).to_contain_text("<b>x</b>")


def test_compare(page):
    page.get_by_role("tab", name="Compare").click()
    expect(page.locator("#models .token")).to_have_text([re.compile("owlvit-b32"), re.compile("colours")])
    page.locator("#models input").click()
    page.get_by_role("option", name="refused").click()
    expect(page.get_by_role("button", name="Compare")).to_be_visible()
    page.locator("h1").click()
    page.get_by_role("button", name="Try: cup").click()
    cards = page.locator("#comparison section")
    expect(cards.nth(2)).to_contain_text("The Hub refused example/refused")
    expect(cards.locator("h3")).to_have_text(["owlvit-b32", "colours", "refused"])
    expect(cards.first.locator(".count")).to_have_text(["cup 1", "spoon 1", "saucer 1"])
    expect(cards.locator(".timing")).to_have_text([re.compile(r"\d m?s on ")] * 2)
    left, right = (picture.bounding_box() for picture in cards.locator("img.picture").all())
    assert left["y"] == right["y"] and left["x"] + left["width"] < right["x"]

    page.locator("#models input").click()
    page.get_by_role("option", name="primaries").click()
    search(page, "cup, red")
    expect(cards.nth(3)).to_contain_text("It has no class for cup.")
    expect(cards.nth(3).locator(".count")).to_have_text(["cup 0", "red 0"])


def test_an_example_clears_the_other_tab(page):
    page.get_by_role("button", name="Try: cup").click()
    expect(page.locator("#result .count")).to_have_count(3)
    page.get_by_role("tab", name="Compare").click()
    expect(page.get_by_role("button", name="Compare")).to_be_visible()
    page.get_by_role("button", name="Try: person").click()
    expect(page.locator("#comparison .timing")).to_have_count(2)
    page.get_by_role("tab", name="Detect").click()
    expect(page.locator("#result")).to_contain_text("Add an image")


def test_a_refused_model_and_then_a_slow_download(page, flag):
    upload(page, flag)
    choose(page, "refused")
    search(page, "red")
    expect(page.locator("#result [role=alert]")).to_contain_text("The Hub refused example/refused (HTTP 403)")
    choose(page, "slow")
    expect(page.locator("#card")).to_contain_text("not downloaded")
    search(page, "red")
    expect(page.locator("#result [role=status]")).to_contain_text("Downloading slow: 0 of 5 MB")
    _WEIGHTS_MAY_ARRIVE.set()
    expect(labels(page)).to_have_text(["red"])
    expect(page.locator("#card .ready")).to_have_text("downloaded")


def test_fixed_classes_need_no_queries(page, flag):
    choose(page, "primaries")
    expect(page.locator("#text")).to_contain_text("Classes to look for")
    upload(page, flag)
    page.get_by_role("button", name="Detect").click()
    expect(labels(page)).to_have_text(["red", "blue"])
    expect(page.locator("#card details")).to_contain_text("red, lime, blue")
    expect(page.get_by_label("Find things")).to_be_hidden()


def test_masks_captions_and_questions_follow_the_abilities(page, demo, flag):
    expect(page.get_by_label("Find things")).to_be_hidden()
    choose(page, "talkative")
    upload(page, flag)
    page.get_by_label("Masks", exact=True).check()
    search(page, "red")
    expect(labels(page)).to_have_text(["red"])
    assert "mask" in assert_same_as_its_command(page, demo, flag)["detections"][0]
    with ZipFile(download(page, "crops").path()) as archive:
        cutout = Image.open(archive.open("001-red.png"))
        assert (cutout.mode, cutout.size) == ("RGBA", (100, 25))

    page.get_by_label("Ground a caption").check()
    expect(page.locator("#text")).to_contain_text("Caption")
    search(page, "a red square, beside a blue square")
    expect(labels(page)).to_have_text([re.compile("red square"), re.compile("blue square")])
    assert_same_as_its_command(page, demo, flag)

    page.get_by_label("Ask a question").check()
    expect(page.get_by_label("Masks", exact=True)).to_be_hidden()
    search(page, "What colour, if any, comes first?")
    expect(page.locator(".answer strong")).to_have_text("red")
    assert assert_same_as_its_command(page, demo, flag)["answer"] == "red"

    choose(page, "colours")
    expect(page.get_by_label("Find things")).to_be_hidden()
    expect(page.locator("#text")).to_contain_text("What to look for")


def test_the_providers_masks_and_both_maps(page, demo, flag):
    choose(page, "colours")
    upload(page, flag)
    page.get_by_label("Masks", exact=True).check()
    search(page, "red")
    expect(page.locator(".timing")).to_contain_text("masks by filler")
    assert assert_same_as_its_command(page, demo, flag)["mask_model"] == "filler"

    choose(page, "mapmaker")
    page.get_by_label("Things and stuff").check()
    page.locator("#stuff textarea").fill("white")
    search(page, "red, blue")
    expect(labels(page)).to_have_text(["red", "white", "blue"])
    assert assert_same_as_its_command(page, demo, flag)["mode"] == "panoptic"
    with ZipFile(download(page, "label map").path()) as archive:
        assert Image.open(archive.open("flag-map.png")).getpixel((399, 199)) == 3
        assert json.loads(archive.read("flag-map.legend.json"))["segments"][2]["label"] == "blue"

    page.get_by_label("Label every pixel").check()
    expect(page.locator("#stuff")).to_be_hidden()
    search(page, "red, white")
    expect(labels(page)).to_have_count(2)
    assert assert_same_as_its_command(page, demo, flag)["mode"] == "semantic"


def test_paste_and_webcam(page, flag):
    choose(page, "colours")
    page.evaluate(
        """bytes => navigator.clipboard.write(
            [new ClipboardItem({'image/png': new Blob([new Uint8Array(bytes)], {type: 'image/png'})})])""",
        list(flag.read_bytes()),
    )
    page.get_by_label("Paste from clipboard").click()
    expect(page.locator("#image img")).to_be_visible()
    search(page, "blue")
    expect(labels(page)).to_have_text(["blue"])

    page.get_by_label("Capture from camera").click()
    page.get_by_text("Click to Access Webcam").click()
    page.wait_for_function("document.querySelector('#image video')?.currentTime > 0")
    page.get_by_label("capture photo").click()
    expect(page.locator("#image img")).to_be_visible()
    search(page, "green")
    expect(page.locator(".count")).to_contain_text("green")


def test_refusals_are_plain(page, flag, tmp_path):
    alert = page.locator("#result [role=alert]")
    search(page, "red")
    expect(alert).to_contain_text("Add an image first")
    (tmp_path / "large.png").write_bytes(bytes(limits.UPLOAD_BYTES + 1))
    page.locator("#image input[type=file]").set_input_files(tmp_path / "large.png")
    expect(page.locator(".toast-body")).to_contain_text("maximum allowed size of 30")
    with settling(page):
        page.reload()
    upload(page, flag)
    search(page, "")
    expect(alert).to_contain_text("Type what to look for")
    search(page, ",".join(map(str, range(101))))
    expect(alert).to_contain_text("101 queries, and the limit is 100")


def test_the_api_page_asks_nothing_of_other_hosts(page):
    page.get_by_role("button", name="Use via API").click()
    expect(page.get_by_text("/predict").first).to_be_visible()
    page.wait_for_load_state("load")


def test_a_phone_in_the_dark(browser, demo):
    with visiting(browser, demo.url, viewport={"width": 375, "height": 740}, color_scheme="dark") as page:
        page.get_by_role("button", name="Try: person").click()
        expect(labels(page).first).to_be_attached()
        expect(page.locator("img.picture")).to_be_in_viewport()
        assert page.evaluate("document.documentElement.scrollWidth") <= 375


def test_the_page_behind_a_password(browser, tmp_path, flag):
    env = install_toys(tmp_path / "site")
    with (
        running(tmp_path, "-m", "colours", "--password", "sesame", **env) as demo,
        visiting(browser, demo.url, login=True) as page,
    ):
        page.get_by_label("username").fill("me")
        page.get_by_label("password").fill("sesame")
        page.get_by_role("button", name="Login").click()
        upload(page, flag)
        search(page, "red")
        assert downloaded_record(page)["detections"][0]["box"] == [0, 0, 100, 50]


def test_a_video_is_searched_and_played(page, tmp_path):
    page.get_by_role("tab", name="Video").click()
    page.get_by_role("button", name="Detect in video").click()
    expect(page.locator("#film")).to_contain_text("Add a video first")
    expect(page.locator("#image")).to_be_hidden()
    page.get_by_label("Model for video").click()
    page.get_by_role("option", name="colours").click()
    expect(page.get_by_label("number input for Lowest score")).to_have_value("0.9")
    page.locator("#text textarea, #text input").fill("white, blue")
    (broken := tmp_path / "broken.mp4").write_text("no video")
    for path, words in (
        (broken, "Cannot read broken.mp4"),
        (blobs.write_video(tmp_path / "a #1.mp4", 100), "of 50"),
    ):
        page.locator("#video input[type=file]").set_input_files(path)
        expect(page.locator("#video .filename")).to_be_visible()
        page.get_by_role("button", name="Detect in video").click()
        expect(page.locator("#film")).to_contain_text(words)
        if path is broken:
            page.locator("#video").get_by_label("Clear").click()
    expect(page.locator("#film .count")).to_have_text(["white 50", "blue 0"])
    page.wait_for_function("document.querySelector('#film video').currentTime > 0")
    assert page.evaluate("document.querySelector('#film video').duration") == pytest.approx(10, abs=0.1)
    with page.expect_download() as arriving:
        page.locator("#film").get_by_text("Download JSON").click()
    assert [json.loads(line)["frame"] for line in arriving.value.path().open()] == list(range(0, 100, 2))
    page.get_by_role("tab", name="Detect").click()
    expect(page.locator("#image")).to_be_visible()
