"""The demo's /predict, with OWL-ViT's real weights."""

import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import psutil
from PIL import Image

import zoo
from demo_support import Demo, predict, running
from measuring import QUERIES, medians, photos

_MODEL = "owlvit-b32"
_CLIENTS = 8
_REQUESTS = 300


def serving(scratch: Path) -> None:
    detector = zoo.load(_MODEL)
    paths = _distinct_photos(16 + 3 * _CLIENTS + _REQUESTS, scratch)
    with running(scratch / "demo", "-m", _MODEL) as demo:
        _overhead(demo, detector, paths[:16])
        _at_once(demo, detector, paths[16:-_REQUESTS])
        _memory(demo, paths[-_REQUESTS:])


def _distinct_photos(count: int, scratch: Path) -> list[Path]:
    """No two are alike, so no request reuses another's features."""
    originals, paths = photos(20, scratch), [scratch / f"photo-{number}.jpg" for number in range(count)]
    for number, path in enumerate(paths):
        turn, which = divmod(number, len(originals))
        image = Image.open(originals[which]).convert("RGB")
        image.crop((turn, 0, *image.size)).save(path, quality=90)
    return paths


def _overhead(demo: Demo, detector: zoo.Detector, paths: list[Path]) -> None:
    client = demo.client()
    contenders = {
        "demo": lambda path: predict(client, path, QUERIES),
        "direct": lambda path: detector.predict(path, QUERIES),
    }
    times = medians(contenders, paths)
    more = times["demo"] - times["direct"]
    print(f"/predict: {times['demo']:.3f} s; Detector.predict: {times['direct']:.3f} s; {more:.3f} s more")


def _at_once(demo: Demo, detector: zoo.Detector, paths: list[Path]) -> None:
    clients = [demo.client() for _ in range(_CLIENTS)]
    things = ["person", "chair", "car", "tree", "window", "table", "plate", "sky"]
    asked = [(path, [things[n % _CLIENTS], things[(n + 3) % _CLIENTS]]) for n, path in enumerate(paths)]

    def visit(number: int) -> list[tuple[int, Any]]:
        return [(n, predict(clients[number], *asked[n])) for n in range(number, len(asked), _CLIENTS)]

    start = time.perf_counter()
    with ThreadPoolExecutor(_CLIENTS) as pool:
        answers = [answer for visited in pool.map(visit, range(_CLIENTS)) for answer in visited]
    rate = len(answers) / (time.perf_counter() - start)
    right = sum(
        record == detector.predict(*asked[n]).to_dict() | {"image": paths[n].name} for n, record in answers
    )
    boxes = sum(len(record["detections"]) for _, record in answers)
    print(
        f"{_CLIENTS} clients at once: {right} of {len(answers)} answers equal the Detector's ({boxes} boxes)"
    )
    print(f"{_CLIENTS} clients at once: {rate:.1f} requests a second", flush=True)


def _memory(demo: Demo, paths: list[Path]) -> None:
    server, client = psutil.Process(demo.process.pid), demo.client()
    for number, path in enumerate(paths, 1):
        client.reset_session()  # Each as a new visitor, with a query of its own.
        predict(client, path, [*QUERIES, f"thing {number}"])
        if number == 1 or number % 50 == 0:
            print(f"memory after request {number}: {server.memory_info().rss / 1e6:,.0f} MB", flush=True)
