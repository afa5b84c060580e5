"""The core's own work, on a detector whose right answers are known."""

import itertools
import json
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torchvision.ops import nms

import toys
import zoo
from toys import Colours, painted
from zoo import samples
from zoo.boxes import non_maximum_suppression
from zoo.plugin import Candidates, Limits, Scoring
from zoo.query.phrasing import worded


@pytest.fixture
def colours(tmp_path):
    return toys.load(Colours, tmp_path / "toy")


@pytest.fixture
def found(colours, tmp_path):
    image = painted(red=(1, 0), blue=(3, 2))
    image.paste((250, 0, 0), (0, 150, 100, 200))
    image.save(tmp_path / "cells.png")
    return colours.predict(tmp_path / "cells.png", ["blue", "Red", "lime"])


class Recording(Colours):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.batches, self.passes = [], []

    def encode_images(self, pixels):
        self.batches.append(len(pixels))
        return super().encode_images(pixels)

    def encode_text(self, phrases):
        self.passes.append(phrases)
        return phrases


class InPairs(Recording):
    limits = Limits(queries_per_pass=2)


class Cramped(Recording):
    room = 2

    def encode_images(self, pixels):
        if len(pixels) > self.room:
            raise torch.OutOfMemoryError
        return super().encode_images(pixels)


class Overflowing(Colours):
    def detect(self, image, phrases):
        found = super().detect(image, phrases)
        return (
            found if self.runtime.precision == "float32" else Candidates(found.boxes * np.nan, found.scores)
        )


class Broken(Colours):
    def detect(self, image, phrases):
        return Candidates(np.zeros((1, 4)), np.full((1, len(phrases)), np.nan))


class Crowded(Colours):
    def detect(self, image, phrases):
        random = np.random.default_rng(0)
        starts = random.uniform(-20, 120, (700, 2))
        return Candidates(np.hstack([starts, starts + 90]), random.uniform(size=(700, len(phrases))))


class Empty(Colours):
    def detect(self, image, phrases):
        return Candidates([], [])


def test_detections(found):
    assert found.labels == ["blue", "Red", "Red"]
    assert found.boxes.tolist() == [[300, 100, 400, 150], [100, 0, 200, 50], [0, 150, 100, 200]]
    assert found.boxes.dtype == found.scores.dtype == np.float32 and found.masks is None
    assert found.counts() == {"Red": 2, "blue": 1}


def test_filtering(found):
    assert found[found.scores > 0.99].labels == found[:2].labels == found.filter(threshold=0.99).labels
    assert found[[2, 0]].labels == ["Red", "blue"]
    assert found[0] == ("blue", 1, (300, 100, 400, 150)) and found[-1].label == "Red"
    assert len(found.filter("Red")) == 2 and found.filter("lime").boxes.shape == (0, 4)
    assert len(found[[]]) == 0
    with pytest.raises(zoo.UsageError, match="Did you mean 'Red'"):
        found.filter("red")
    for mistake in (lambda: found[found.labels == "Red"], lambda: found.filter(["Red"])):
        with pytest.raises(zoo.UsageError, match=r"filter\("):
            mistake()


def test_json(found, tmp_path):
    record = json.loads(found.to_json())
    detections = record.pop("detections")
    assert record == {"image": str(tmp_path / "cells.png"), "width": 400, "height": 200, "model": "toy"}
    assert detections[0] == {"label": "blue", "score": 1, "box": [300, 100, 400, 150]}
    assert np.float32(detections[2]["score"]) == found.scores[2]


def test_crops(found):
    assert [crop.getcolors() for crop in found.crops()[:2]] == [[(5000, (0, 0, 255))], [(5000, (255, 0, 0))]]
    assert found.crops(margin=0.1)[0].size == (110, 60)


def test_drawing(found):
    drawn, plain = np.asarray(found.draw()), np.asarray(found.picture())
    assert (drawn[125, 300] != plain[125, 300]).any() and (drawn[125, 350] == plain[125, 350]).all()
    assert (np.asarray(found[:0].draw()) == plain).all()
    assert found.draw(max_side=100).size == (100, 50)
    assert Image.open(BytesIO(found._repr_jpeg_())).size == (400, 200)


def test_saving_spares_the_source(found, tmp_path):
    before = (tmp_path / "cells.png").read_bytes()
    (tmp_path / "link.png").symlink_to(tmp_path / "cells.png")
    with pytest.raises(zoo.UsageError, match="source image"):
        found.save(tmp_path / "link.png")
    assert (tmp_path / "cells.png").read_bytes() == before


def test_drawing_notices_a_replaced_file(found, tmp_path):
    painted().save(tmp_path / "cells.png")
    with pytest.raises(zoo.ImageError, match="has changed"):
        found.draw()


@pytest.mark.parametrize(
    "settings", [{"threshold": 30}, {"threshold": float("nan")}, {"top": 0}, {"top": 1.5}]
)
def test_bad_settings(colours, settings):
    with pytest.raises(zoo.UsageError, match=next(iter(settings))):
        colours.predict(painted(), "red", **settings)


def test_the_best_guess(colours):
    assert not colours.predict(painted(maroon=(2, 2)), "red")
    assert colours.predict(painted(maroon=(2, 2)), "red", threshold=0, top=1).boxes.tolist() == [
        [200, 100, 300, 150]
    ]


def test_a_repeated_query_counts_once(colours):
    assert colours.predict(painted(red=(0, 0)), ["red", "red"]).labels == ["red"]


@pytest.mark.parametrize("raw", [False, True])
def test_a_model_may_propose_nothing(tmp_path, raw):
    assert toys.load(Empty, tmp_path).predict(painted(), "red", top=3, raw=raw).boxes.shape == (0, 4)


def test_features_are_reused_by_content_and_not_by_name(tmp_path):
    detector, path = toys.load(Recording, tmp_path), tmp_path / "a.png"
    painted(red=(0, 0)).save(path)
    assert detector.predict(path, "red") and not detector.predict(path, "blue")
    assert detector._model.batches == [1]
    painted(blue=(0, 0)).save(path)
    assert detector.predict(path, "blue")


def test_passes_are_sorted_unless_raw(tmp_path):
    detector = toys.load(InPairs, tmp_path, scoring=Scoring.JOINT)
    image = painted(red=(0, 0), blue=(1, 1), lime=(2, 2))
    assert detector.predict(image, ["red", "lime", "blue"]).boxes[:, 0].tolist() == [100, 200, 0]
    detector.predict(image, ["red", "lime", "blue"], raw=True)
    assert detector._model.passes == [("blue", "lime"), ("red",), ("red", "lime"), ("blue",)]


def test_a_per_phrase_family_gets_one_phrase_a_pass(tmp_path):
    detector = toys.load(Recording, tmp_path, scoring=Scoring.PER_PHRASE)
    assert detector.predict(painted(red=(0, 0), blue=(1, 1)), ["red", "blue"]).labels == ["blue", "red"]
    assert (detector._model.passes, detector._model.batches) == ([("blue",), ("red",)], [1])


def test_omdets_task_sentence_is_never_cut(detectors):
    detector = detectors("omdet")
    plan = detector._queries([f"St. Bernard's no. {n}-b" for n in range(60)], {}).plan
    lengths = [
        len(detector._model.tokenizer.encode(f"Detect {', '.join(phrases)}.")) for phrases in plan.passes
    ]
    assert 65 < max(lengths) <= 77


def test_predict_many_is_lazy_and_copies_reused_buffers(colours):
    def frames():
        buffer = np.zeros((200, 400, 3), np.uint8)
        for number in itertools.count():
            buffer[:] = painted(red=(number % 4, 0))
            yield buffer

    results = itertools.islice(colours.predict_many(frames(), "red"), 6)
    assert [found.boxes[0, 0] for found in results] == [0, 100, 200, 300, 0, 100]


def test_predict_many_with_a_bad_image(colours):
    images = [painted(red=(0, 0)), b"junk", np.zeros(3), painted(red=(1, 0))]
    results = colours.predict_many(images, "red")
    assert next(results)
    with pytest.raises(zoo.ImageError):
        next(results)
    errors = []
    assert len(list(colours.predict_many(images, "red", on_error=errors.append))) == len(errors) == 2
    with pytest.raises(zoo.UsageError, match="call predict"):
        colours.predict_many("a.jpg", "red")


def test_only_equal_sizes_share_a_batch(tmp_path):
    detector = toys.load(Recording, tmp_path)
    detector._engine.batch_size = 4
    images = [painted((width, 200), red=(1, 0)) for width in (400, 600, 400, 400, 80)]
    assert [found.boxes[0, 0] for found in detector.predict_many(images, "red")] == [100, 150, 100, 100, 20]
    assert detector._model.batches == [3, 1, 1]


def test_the_batch_shrinks_when_memory_runs_out(tmp_path, caplog):
    detector = toys.load(Cramped, tmp_path)
    detector._engine.batch_size = 8
    images = [painted(red=(number % 4, 0)) for number in range(11)]
    assert [found.boxes[0, 0] / 100 for found in detector.predict_many(images, "red")] == [0, 1, 2, 3] * 2 + [
        0,
        1,
        2,
    ]
    assert detector._model.batches == [2, 2, 2, 2, 2, 1] and "batches of 2" in caplog.text
    detector._model.room = 0
    with pytest.raises(zoo.ZooError, match="too little free memory"):
        detector.predict(painted(), "red")


def test_a_result_that_is_not_finite_is_computed_again_in_float32(tmp_path):
    detector = toys.load(Overflowing, tmp_path / "a", precision="bfloat16")
    assert detector.predict(painted(red=(0, 0)), "red").boxes.tolist() == [[0, 0, 100, 50]]
    with pytest.raises(zoo.WeightsError, match="not finite"):
        toys.load(Broken, tmp_path / "b").predict(painted(), "red")


def test_threads_share_a_detector(owl):
    requests = [(photo, query) for photo, queries in samples.QUERIES.items() for query in queries]
    with ThreadPoolExecutor(6) as pool:
        together = list(pool.map(lambda request: next(owl.predict_many([request[0]], request[1])), requests))
    for request, found in zip(requests, together, strict=True):
        assert found.to_dict() == owl.predict(*request).to_dict()


@pytest.mark.parametrize("top", [1, 7, 60, 5000])
def test_top_is_the_start_of_the_whole_answer(tmp_path, top):
    detector = toys.load(Crowded, tmp_path)
    whole, first = (
        detector.predict(painted(), ["a", "b", "B"], threshold=0, top=count) for count in (None, top)
    )
    assert first.to_dict() == whole[:top].to_dict()
    assert (np.diff(whole.scores) <= 0).all() and whole.boxes.min() == 0 and whole.boxes[:, 3].max() == 200


@given(st.integers(0, 10**6), st.integers(0, 700), st.floats(0.1, 0.9))
def test_suppression_equals_torchvisions(seed, count, max_iou):
    random = np.random.default_rng(seed)
    starts = random.uniform(0, 100, (count, 2))
    boxes = np.hstack([starts, starts + random.uniform(1, 50, (count, 2))])
    expected = nms(torch.tensor(boxes), -torch.arange(count).double(), max_iou).tolist()
    assert np.flatnonzero(non_maximum_suppression(boxes, max_iou)).tolist() == expected


@pytest.mark.parametrize(
    ("phrase", "expected"),
    [("dog", "a photo of a dog"), ("the dog", "a photo of the dog"), ("{0} %s", "a photo of a {0} %s")],
)
def test_wording(phrase, expected):
    assert worded(phrase, "a photo of a {}") == expected


@given(st.text(max_size=30))
def test_any_query_is_answered_as_typed_or_refused(detectors, query):
    for kind in ("owlv2", "grounding-dino"):
        try:
            assert detectors(kind).predict(samples.COFFEE, query, threshold=0, top=1).labels == [query]
        except zoo.QueryError as error:
            assert "\n" not in str(error)
