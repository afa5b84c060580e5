"""Each job through Python, the command line and the demo's page, with real OWL-ViT and SAM."""

from functools import partial
from pathlib import Path
from typing import Any

from PIL import Image
from playwright.sync_api import expect

import zoo
from demo_page import chromium, search, upload, visiting
from demo_support import running
from measuring import QUERIES, medians, owl_precision, photos, seconds
from processes import ZOO, run
from zoo import video
from zoo_atss_efl.lvis import lvis_classes

_MODEL = "owlvit-b32"
_OPTIONS = "-m", _MODEL, "--precision", owl_precision()
_PICTURES = {
    "a thumbnail": ((96, 72), False),
    "a 48-megapixel JPEG": ((8000, 6000), False),
    "masks on a small photo": ((640, 480), True),
    "masks at 12 megapixels": ((4000, 3000), True),
}
_TURNS, _FRAMES = 4, 30


def jobs(scratch: Path) -> None:
    """Every interface draws its result. The command line's time is that of its whole process."""
    detector, originals = zoo.load(_MODEL, precision=owl_precision()), photos(_FRAMES, scratch)
    print(detector)
    peopled = [path for path in originals if detector.predict(path, QUERIES)][:_TURNS] or originals[:_TURNS]
    with (
        running(scratch / "demo", *_OPTIONS) as demo,
        chromium() as browser,
        visiting(browser, demo.url) as page,
    ):
        for job, (size, masks) in _PICTURES.items():
            paths = [scratch / f"{size[0]}-{number}.jpg" for number in range(len(peopled))]
            for path, original in zip(paths, peopled, strict=True):
                Image.open(original).resize(size).save(path, quality=90)
            contenders = {
                "Python": partial(_picture_in_python, detector, masks),
                "command line": partial(_command, ["--masks"] if masks else []),
                "page": partial(_picture_in_page, page, masks),
            }
            _show(job, medians(contenders, paths))
        films = [_film(scratch / f"film-{number}.mp4", originals) for number in range(2)]
        contenders = {
            "Python": partial(_film_in_python, detector),
            "command line": partial(_command, []),
            "page": partial(_film_in_page, page),
        }
        _show(f"{_FRAMES} frames of 1920 x 1080", medians(contenders, films))
    _many_queries(detector, originals[0], scratch)


def _show(job: str, times: dict[str, float]) -> None:
    print(f"{job}: " + "; ".join(f"{name} {taken:.2f} s" for name, taken in times.items()), flush=True)


def _drawn(path: Path) -> Path:
    return path.with_stem(f"{path.stem}-found")


def _command(options: list[str], path: Path) -> None:
    run(*ZOO, "predict", path, *QUERIES, *_OPTIONS, *options, "--save", _drawn(path))


def _picture_in_python(detector: zoo.Detector, masks: bool, path: Path) -> None:
    detector.predict(path, QUERIES, masks=masks).save(_drawn(path))


def _picture_in_page(page: Any, masks: bool, path: Path) -> None:
    upload(page, path)
    page.get_by_label("Masks", exact=True).set_checked(masks)
    search(page, ", ".join(QUERIES))
    page.wait_for_selector("#result .timing")


def _film(path: Path, originals: list[Path]) -> Path:
    with video.writing(path) as add:
        for number, original in enumerate(originals):
            add(Image.open(original).convert("RGB").resize((1920, 1080)), number / 25)
    return path


def _film_in_python(detector: zoo.Detector, path: Path) -> None:
    with video.writing(_drawn(path)) as add:
        for found in detector.predict_many(zoo.frames(path), QUERIES):
            add(found.draw(), found.time)


def _film_in_page(page: Any, path: Path) -> None:
    page.get_by_role("tab", name="Video").click()
    if (clear := page.locator("#video").get_by_label("Clear")).is_visible():
        clear.click()
    page.locator("#video input[type=file]").set_input_files(path)
    expect(page.locator("#video .filename")).to_be_visible()
    page.get_by_role("button", name="Detect in video").click()
    page.wait_for_selector("#film video")


def _many_queries(detector: zoo.Detector, photo: Path, scratch: Path) -> None:
    """The page takes 100 queries at most."""
    names = [name.replace("_", " ") for name in lvis_classes()]
    (listed := scratch / "names.txt").write_text("\n".join(names))
    command = partial(run, *ZOO, "predict", photo, "--queries", listed, *_OPTIONS)
    runs = {"Python": partial(detector.predict, photo, names), "command line": command}
    _show("1,203 new queries", {name: seconds(once) for name, once in runs.items()})
