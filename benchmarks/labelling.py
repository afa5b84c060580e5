"""`zoo label`: its speed and memory, what tiles add, and a small model trained on its labels."""

import json
import statistics
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from PIL import Image

import blobs
import zoo
from measuring import QUERIES, medians, photos
from processes import PEAK_MEMORY, ZOO, run
from support import OWL_REPO, SHARED
from zoo.data import Dataset, read_dataset
from zoo.evaluate import Found, score

TEACHER = "owlvit-b32"
_PHOTOS, _TURNS, _PEER_PHOTOS = 60, 3, 8
_STEPS = 600


def throughput(scratch: Path) -> None:
    """The whole command after the model has loaded, beside the network alone on pixels that are ready."""
    from zoo.cli import options
    from zoo.cli.label import label
    from zoo.sources import Source

    detector, paths = zoo.load(TEACHER), photos(_PHOTOS, scratch)
    engine, passes = detector._engine, detector._queries(QUERIES, {}).plan.passes
    jobs = [engine.load(Source.of(path), False) for path in paths]
    engine.run(jobs[:2], passes)
    load, options.load = options.load, lambda *_, **__: detector
    try:
        turns = [
            (
                _seconds(engine.run, jobs, passes),
                _seconds(label, [*map(str, paths), *QUERIES], scratch / f"set{turn}"),
            )
            for turn in range(_TURNS)
        ]
    finally:
        options.load = load
    bare, ours = (statistics.median(times) / len(paths) for times in zip(*turns, strict=True))
    peer = medians({"peer": _transformers_loop()}, paths[:_PEER_PHOTOS])["peer"]
    print(f"zoo label, {detector.precision}: {1 / ours:.2f} a second, {bare / ours:.0%} of the bare model's")
    print(f"a loop over transformers in float32: {1 / peer:.2f} a second; {peer / ours:.2f}x")


def memory(scratch: Path) -> None:
    """With a trivial model, so that any growth shows."""
    path = blobs.install(scratch / "site")

    def peak(*arguments: object) -> str:
        command = [*ZOO, *arguments, "red", "-m", "blobs"]
        return f"{int(run(ZOO[0], '-c', PEAK_MEMORY, *command, PYTHONPATH=path)) / 1e6:.0f} MB"

    for count in (1_000, 10_000):
        (folder := scratch / f"photos{count}").mkdir()
        for number in range(count):
            blobs.scene(red=[blobs.moving_box(number)]).save(folder / f"{number}.jpg")
        video = blobs.write_video(scratch / f"{count}.mp4", count)
        print(
            f"peak for {count:,}: label on images {peak('label', folder, '--out', scratch / f'a{count}')}, "
            f"label on frames {peak('label', video, '--out', scratch / f'b{count}')}, "
            f"predict --save on frames {peak('predict', video, '--save', scratch / f'c{count}.mp4')}",
            flush=True,
        )


def tiles(scratch: Path, every: int = 3) -> None:
    if not SHARED:
        print("Skipped: ZOO_SHARED is not set.")
        return
    data, detector = read_dataset(SHARED / "data/coco_val/instances.json"), zoo.load(TEACHER)
    data = replace(data, samples=data.samples[1::every])  # The tiling's constants were chosen on others.
    for tile in (False, True):
        print(f"{len(data)} photos, tile={tile}: {_figures(detector, data, tile=tile)}", flush=True)


def distilling(scratch: Path) -> None:
    """The tutorial's commands. Both models are then scored on the held-out photos, by COCO's own labels."""
    if not SHARED:
        print("Skipped: ZOO_SHARED is not set.")
        return
    source, labelled, student = SHARED / "data/coco_val", scratch / "people", scratch / "student"
    print(run(*ZOO, "label", source / "images", "person", "--out", labelled, "--val", 0.2, "-m", TEACHER))
    start = time.perf_counter()
    run(*ZOO, "train", "atss-efl-r18", labelled, "--out", student, "--steps", _STEPS)
    print(f"{_STEPS} steps of training: {time.perf_counter() - start:.0f} s")
    held_out = {
        image["file_name"] for image in json.loads((labelled / "instances_val.json").read_text())["images"]
    }
    truth = read_dataset(source / "instances.json")
    samples = []
    for one in (sample for sample in truth.samples if sample.path.name in held_out):
        rows = one.classes == truth.classes.index("person")
        columns = {name: getattr(one, name)[rows] for name in ("boxes", "crowd", "difficult", "areas")}
        samples.append(replace(one, classes=one.classes[rows] * 0, shapes=(), **columns))
    people = replace(truth, samples=samples, classes=("person",))
    for detector in (zoo.load(TEACHER), zoo.load(student)):
        print(f"{Path(detector.name).name}, {len(people)} photos: {_figures(detector, people)}", flush=True)


def _figures(detector: zoo.Detector, data: Dataset, **settings: bool) -> str:
    paths = [sample.path for sample in data.samples]
    detector.predict(paths[0], data.classes)
    start, processor = time.perf_counter(), time.process_time()
    results = list(detector.predict_many(paths, data.classes, threshold=0, top=100, **settings))
    seconds, used = (time.perf_counter() - start) / len(paths), (time.process_time() - processor) / len(paths)
    scores = score(data, [Found.of(found, data.classes) for found in results])
    figures = scores.summary(detector.entry.threshold) | scores.by_size()
    listed = ", ".join(f"{name} {value:.3f}" for name, value in figures.items())
    return f"{listed}; {seconds:.3f} s ({used:.3f} CPU s) an image in {detector.precision}"


def _seconds(work: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def _transformers_loop() -> Callable[[Path], object]:
    import torch
    from transformers import AutoModelForZeroShotObjectDetection, AutoProcessor

    processor = AutoProcessor.from_pretrained(OWL_REPO)
    model = AutoModelForZeroShotObjectDetection.from_pretrained(OWL_REPO).eval()

    @torch.inference_mode()
    def detect(path: Path) -> object:
        image = Image.open(path).convert("RGB")
        outputs = model(**processor(text=[QUERIES], images=image, return_tensors="pt"))
        return processor.post_process_grounded_object_detection(outputs, 0.1, [image.size[::-1]])

    return detect
