"""Checks that a result depends on its own image and phrases alone."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from zoo import samples
from zoo.candidates import Candidates
from zoo.engine import Engine
from zoo.runtimes.base import to_numpy
from zoo.sources import Source
from zoo.testing.subject import PHRASES, SHAPES, Subject, photo, require, same

_OTHER_PHRASES = ("flag", "person", "space helmet")
_NO_STATE = "Keep nothing about an image or its phrases on the model: pass it on in return values."


def determinism(subject: Subject) -> None:
    image = photo(SHAPES[0])
    model = subject.load()
    first = subject.run(image, model=model)
    require(
        same(first, subject.run(image, model=model)),
        f"The same input twice gave different results. Is dropout on? runtime.place() ends that. {_NO_STATE}",
    )
    used = subject.load()
    subject.run(photo(SHAPES[1], samples.ASTRONAUT), _OTHER_PHRASES, used)
    require(
        same(first, subject.run(image, model=used)),
        f"A result changed with the call before it, so state is kept between calls. {_NO_STATE}",
    )


def threads(subject: Subject) -> None:
    requests = [(photo(SHAPES[0]), PHRASES), (photo(SHAPES[1], samples.ASTRONAUT), _OTHER_PHRASES)]
    alone = [subject.run(*request) for request in requests]
    advice = f"Two requests at once changed each other's results, so they share state. {_NO_STATE}"

    # Taking turns at every step is the worst that threads can do, without waiting for luck.
    model = subject.model
    pixels = [model.prepare(image) for image, _ in requests]
    features = [model.encode_images(np.stack([prepared])) for prepared in pixels]
    texts = [model.encode_text(subject.phrases(phrases)) for _, phrases in requests]
    for expected, encoded, text, (image, _) in zip(alone, features, texts, requests, strict=True):
        (found,) = model.match(encoded, text, [image.size])
        require(same(expected, Candidates(to_numpy(found.boxes), to_numpy(found.scores))), advice)

    with ThreadPoolExecutor(4) as pool:
        together = pool.map(lambda request: subject.run(*request), requests * 2)
        require(all(map(same, alone * 2, together)), advice)


def batches(subject: Subject) -> None:
    double = (SHAPES[0][0] * 2, SHAPES[0][1] * 2)
    images = [photo(SHAPES[0]), photo(SHAPES[1]), photo(SHAPES[0], samples.ASTRONAUT), photo(double)]
    engine = Engine(subject.model)
    engine.batch_size = len(images)
    results = engine.run([engine.load(Source.of(image), raw=True) for image in images], [subject.phrases()])
    require(
        all(same(subject.run(image), found) for image, (found,) in zip(images, results, strict=True)),
        "A batch gave other results than its images alone. Keep rows apart, and scale each by its own size.",
    )
