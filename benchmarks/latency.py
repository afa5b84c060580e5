"""From a file to boxes, in a warm process."""

import time
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from transformers import AutoModelForZeroShotObjectDetection, AutoProcessor

import standins
import zoo
from measuring import QUERIES, medians, owl_precision, photos, precisions, report
from support import OWL_REPO
from zoo_atss_efl.lvis import lvis_classes

_NAMES = [query.replace("red", "sports") for query in QUERIES]


def direct_call(network: Any, processor: Any, device: str, *, autocast: bool = False) -> Any:
    """Transformers as its documentation uses it, with the quicker of its two image processors."""
    network = network.to(device).eval()

    def run(*paths: Path) -> Any:
        images = [Image.open(path).convert("RGB") for path in paths]
        inputs = processor(images=images, text=[QUERIES] * len(images), return_tensors="pt")
        mixed = torch.autocast(device, network.dtype, enabled=autocast)
        with torch.inference_mode(), mixed:
            outputs = network(**inputs.to(device, network.dtype))
        for name, value in outputs.items():  # Its NMS takes no bfloat16.
            if name.endswith(("logits", "boxes")):
                outputs[name] = value.float()
        sizes = [image.size[::-1] for image in images]
        return [
            one["boxes"].cpu()
            for one in processor.post_process_grounded_object_detection(outputs, target_sizes=sizes)
        ]

    return run


def with_quick_images(processor: Any, folder: Path) -> Any:
    quicker = type(processor.image_processor).__name__.removesuffix("Pil")
    processor.image_processor = getattr(standins.tf, quicker).from_pretrained(folder)
    return processor


def owlvit(scratch: Path) -> None:
    detector = zoo.load("owlvit-b32", precision=owl_precision())
    processor = AutoProcessor.from_pretrained(OWL_REPO)
    peers = {
        kind: direct_call(
            AutoModelForZeroShotObjectDetection.from_pretrained(OWL_REPO, dtype=kind),
            processor,
            detector.device,
        )
        for kind in precisions(detector.device)
    }
    print(detector)
    paths = photos(81, scratch)
    times = medians(
        {
            "zoo": lambda path: detector.predict(path, QUERIES),
            "one new": lambda path: detector.predict(path, f"box {path.stem[-3:]}"),
            "five new": lambda path: detector.predict(
                path, [f"{query} {path.stem[-3:]}" for query in QUERIES]
            ),
            **peers,
        },
        paths[:21],
    )
    for kind in peers:
        report("an unseen photo, 5 queries", times["zoo"], times[kind], f"transformers {kind}")
    report("a new query on the same photo", times["one new"], times["zoo"], "the first")
    report("5 new queries on the same photo", times["five new"], times["zoo"], "the first")

    start = time.perf_counter()
    count = sum(1 for _ in detector.predict_many(paths[21:61], QUERIES))
    report(
        "a folder, per photo", (time.perf_counter() - start) / count, times["float32"], "transformers float32"
    )

    many = [name.replace("_", " ") for name in lvis_classes()]
    pairs = zip(paths[61:71], paths[71:], strict=True)
    times = medians(
        {
            "many": lambda two: detector.predict(two[0], many),
            "one": lambda two: detector.predict(two[1], "dog"),
        },
        pairs,
    )
    report("1,203 queries, after the first photo", times["many"], times["one"], "one query")

    small = [scratch / f"small{number}.jpg" for number in range(7)]
    for path, source in zip(small, paths, strict=False):
        Image.open(source).resize((96, 72)).save(path)
    times = medians({"zoo": lambda path: detector.predict(path, QUERIES), "peer": peers["float32"]}, small)
    report("a thumbnail", times["zoo"], times["peer"], "transformers float32")

    large = [scratch / f"large{number}.jpg" for number in range(4)]
    for path, source in zip(large, paths, strict=False):
        Image.open(source).resize((8000, 6000)).save(path, quality=92)
    times = medians({"zoo": lambda path: detector.predict(path, QUERIES), "peer": peers["float32"]}, large)
    report("a 48-megapixel JPEG", times["zoo"], times["peer"], "transformers float32")


def families(scratch: Path, kinds: tuple[str, ...] = ("omdet", "owlv2", "grounding-dino")) -> None:
    """Random weights of the published sizes."""
    for kind in kinds:
        network, processor = standins.write(kind, scratch / kind, small=False)
        processor = with_quick_images(processor, scratch / kind)
        start = time.perf_counter()
        default = zoo.load(scratch / kind)
        print(f"{kind}: prepared in {time.perf_counter() - start:.1f} s; auto chose {default.precision}")
        detectors = {
            precision: zoo.load(scratch / kind, precision=precision)
            for precision in precisions(default.device)
        }
        contenders = {
            precision: lambda path, detector=detector: detector.predict(path, QUERIES)
            for precision, detector in detectors.items()
        }
        # A detector of its own, so that it reuses no image features.
        fastest = precisions(default.device)[-1]
        names_only = zoo.load(scratch / kind, precision=fastest)
        contenders["names"] = lambda path, detector=names_only: detector.predict(path, _NAMES)
        times = medians(
            {**contenders, "peer": direct_call(network, processor, default.device)}, photos(6, scratch)
        )
        for precision in detectors:
            report(f"{kind}, {precision}", times[precision], times["peer"], "transformers float32")
        report(f"{kind}, {fastest}, with no colour", times["names"], times["peer"], "transformers float32")
