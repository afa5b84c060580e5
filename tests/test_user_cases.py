"""Faults that users of other detectors report. Those that need something found run on OWL-ViT's weights."""

import numpy as np
import pytest
from PIL import Image

import zoo
from support import GIRAFFE_BOX, STANDINS, overlap
from zoo import samples
from zoo.tiling import tiles_for

every_family = pytest.mark.parametrize("kind", ["owlvit", *STANDINS])
MANY = [
    f"{look} {thing} {n}"
    for look in ("striped", "dotted")
    for thing in ("box", "hat", "pipe")
    for n in range(50)
]


@pytest.fixture(params=["giraffe", "astronaut"])
def scene(request):
    """A photo with one such thing, and its box. The sample photo needs no third-party data."""
    if request.param == "giraffe":
        return request.getfixturevalue("giraffe"), "giraffe", GIRAFFE_BOX
    return samples.ASTRONAUT, "person", [20, 15, 368, 512]


def assert_equal(first, second):
    assert len(first) == len(second) > 0
    np.testing.assert_allclose(first.scores, second.scores, atol=1e-5)
    np.testing.assert_allclose(first.boxes, second.boxes, atol=1e-2)


def test_one_thing_gives_one_box(owl, scene):
    photo, query, box = scene
    (found,) = owl.predict(photo, query)
    assert found.label == query and overlap(found.box, box) > 0.8


@every_family
@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize(
    "queries",
    [
        ["red car", "orange car"],
        ["car", "carrot", "race car"],
        ["fire hydrant"],
        ["St. Bernard", "dog"],
        ["salt, pepper"],
        ["what? a [SEP] <|endoftext|> thing!", "café"],
    ],
)
def test_every_label_is_exactly_one_query(detectors, kind, queries, raw):
    found = detectors(kind).predict(samples.COFFEE, queries, threshold=0, raw=raw)
    assert found.labels
    assert set(found.labels) <= set(queries) if raw else set(found.labels) == set(queries)


@every_family
def test_case_and_a_full_stop_change_nothing(detectors, kind):
    spellings = ["giraffe", "Giraffe", "giraffe.", "  GIRAFFE "]
    alone = [detectors(kind).predict(samples.COFFEE, query, threshold=0, top=3) for query in spellings]
    together = detectors(kind).predict(samples.COFFEE, spellings, threshold=0)
    for query, found in zip(spellings, alone, strict=True):
        assert found.labels == [query] * 3
        assert_equal(found, alone[0])
        assert_equal(together.filter(query)[:3], alone[0])


@every_family
def test_hundreds_of_queries_are_all_answered(detectors, kind):
    found = detectors(kind).predict(samples.COFFEE, MANY, threshold=0)
    assert set(found.labels) == set(MANY)
    assert np.isfinite(found.scores).all()


def test_the_last_of_hundreds_of_queries_is_found(owl, scene):
    photo, query, box = scene
    assert overlap(owl.predict(photo, [*MANY, query]).filter(query).boxes[0], box) > 0.8


@every_family
def test_the_order_of_queries_changes_nothing(detectors, kind):
    queries = ["dog", "cat", "cup", *MANY[:70]]
    first, second = (
        detectors(kind).predict(samples.COFFEE, order, threshold=0, top=50)
        for order in (queries, queries[::-1])
    )
    assert first.labels == second.labels
    assert_equal(first, second)


def test_other_queries_do_not_hide_a_thing(owl, scene):
    photo, query, _ = scene
    assert_equal(owl.predict(photo, query), owl.predict(photo, ["dog", query, "cat"]).filter(query))


@every_family
def test_a_long_query_is_read_to_its_end_or_refused(detectors, kind):
    start = "the " + "very " * 23
    if kind.startswith("owl"):
        with pytest.raises(zoo.QueryError, match=r"25 tokens .* limit of 14"):
            detectors(kind).predict(samples.COFFEE, start + "cup")
        return
    cup, dog = (
        detectors(kind).predict(samples.COFFEE, start + end, threshold=0, top=1) for end in ("cup", "dog")
    )
    assert cup.scores[0] != dog.scores[0]
    with pytest.raises(zoo.QueryError, match=r"300 tokens .* limit of \d+"):
        detectors(kind).predict(samples.COFFEE, "very " * 300)


def test_a_query_that_fits_only_without_the_prompt_is_answered(owl):
    assert owl.predict(samples.COFFEE, "white " * 13 + "cup", threshold=0, top=1)


@every_family
@pytest.mark.parametrize("queries", ["", "  ", "...", [], None, ["dog", ""]])
def test_no_words_are_a_usage_error(detectors, kind, queries):
    with pytest.raises(zoo.UsageError, match="red car"):
        detectors(kind).predict(samples.COFFEE, queries)


@every_family
@pytest.mark.parametrize("query", ["长颈鹿", "жираф", "tall 🦒"])
def test_other_scripts_are_refused(detectors, kind, query):
    with pytest.raises(zoo.QueryError, match="reads English"):
        detectors(kind).predict(samples.COFFEE, query)


def test_an_absent_thing_is_not_found(owl, scene):
    assert not owl.predict(scene[0], "excavator")
    assert not owl.predict(Image.new("RGB", (640, 480), "white"), "dog")


def test_a_tall_canvas(owl, scene):
    photo, query, box = scene
    image = Image.open(photo)
    canvas = Image.new("RGB", (image.width, image.height * 3), "white")
    canvas.paste(image, (0, image.height))
    assert overlap(owl.predict(canvas, query).boxes[0], np.add(box, [0, image.height] * 2)) > 0.7


@every_family
def test_alone_and_among_other_sizes(detectors, kind):
    detector, other = detectors(kind), Image.open(samples.ASTRONAUT)
    images = [other.resize((90, 300)), samples.COFFEE, other.resize((1, 1)), other.resize((3000, 9))]
    among = list(detector.predict_many(images, "cup", threshold=0, top=20))
    assert_equal(among[1], detector.predict(samples.COFFEE, "cup", threshold=0, top=20))


@pytest.mark.parametrize(("runtime", "precision"), [("auto", "bfloat16"), ("torch", "bfloat16")])
def test_half_precision_keeps_the_box(needs_hub, scene, runtime, precision):
    photo, query, _ = scene
    full = zoo.load("owlvit-b32", runtime="torch", precision="float32").predict(photo, query)
    half = zoo.load("owlvit-b32", runtime=runtime, precision=precision, device="cpu").predict(photo, query)
    assert overlap(full.boxes[0], half.boxes[0]) > 0.95


@pytest.mark.parametrize("runtime", ["openvino", "torch"])
@pytest.mark.parametrize("kind", STANDINS)
def test_coordinates_are_not_rounded_to_half_precision(standin, kind, runtime):
    detector = zoo.load(standin(kind)[0], runtime=runtime, precision="bfloat16", device="cpu")
    boxes = detector.predict(Image.open(samples.COFFEE).resize((256, 256)), "cup", raw=True).boxes
    centres = (boxes[:, 0] + boxes[:, 2]) / 2
    centres = centres[(centres > 128) & (boxes[:, 2] < 256)]
    assert np.mean(np.abs(centres - centres.round()) > 0.01) > 0.8  # In bfloat16 all would be whole pixels.


def test_exif_orientation(owl, scene, tmp_path):
    photo, query, box = scene
    image, exif = Image.open(photo), Image.Exif()
    exif[0x0112] = 6
    image.transpose(Image.Transpose.ROTATE_90).save(path := tmp_path / "turned.jpg", exif=exif, quality=95)
    for source in (path, Image.open(path), path.read_bytes()):
        found = owl.predict(source, query)
        assert (found.width, found.height) == image.size == found.draw().size
        assert overlap(found.boxes[0], box) > 0.8
    found.save(tmp_path / "drawn.jpg")
    drawn = Image.open(tmp_path / "drawn.jpg")
    assert drawn.size == image.size and 0x0112 not in drawn.getexif()


@pytest.mark.filterwarnings("ignore:.*EXIF")
@pytest.mark.parametrize("exif", [b"Exif\0\0garbage!", b"Exif\0\0II*\0\x08\0\0\0\xff\xff\x12\x01"])
def test_corrupt_exif(owl, scene, tmp_path, exif):
    photo, query, box = scene
    Image.open(photo).save(path := tmp_path / "corrupt.jpg", exif=exif, quality=95)
    assert overlap(owl.predict(path, query).boxes[0], box) > 0.8


@pytest.mark.parametrize("scale", [257, 4])
def test_sixteen_bit_grey(owl, scene, tmp_path, scale):
    photo, query, box = scene
    Image.fromarray(np.asarray(Image.open(photo).convert("L"), np.uint16) * scale).save(tmp_path / "deep.png")
    assert overlap(owl.predict(tmp_path / "deep.png", query).boxes[0], box) > 0.8


def test_a_transparent_thing_is_not_found(owl, giraffe, tmp_path):
    pixels = np.array(Image.open(giraffe).convert("RGBA"))
    x0, y0, x1, y1 = GIRAFFE_BOX
    pixels[y0:y1, x0:x1, 3] = 0
    Image.fromarray(pixels).save(tmp_path / "hidden.png")
    assert not owl.predict(tmp_path / "hidden.png", "giraffe")


def test_a_large_photo_has_boxes_in_its_own_pixels(owl, scene, tmp_path):
    photo, query, box = scene
    image = Image.open(photo)
    for name in ("large.jpg", "large.bmp"):
        image.resize((image.width * 7, image.height * 7)).save(tmp_path / name)
        assert overlap(owl.predict(tmp_path / name, query).boxes[0], np.multiply(box, 7)) > 0.8


@pytest.mark.parametrize("upright", [False, pytest.param(True, marks=pytest.mark.full)])
def test_a_strip_is_tiled_with_no_flag(owl, scene, upright):
    photo, query, box = scene
    image = Image.open(photo)
    left, top = (0, 2750) if upright else (2750, 0)
    strip = Image.new("RGB", (image.width, 6000) if upright else (6000, image.height), "white")
    strip.paste(image, (left, top))
    (found,) = owl.predict(strip, query)
    assert overlap(found.box, np.add(box, (left, top) * 2)) > 0.7


def test_a_thing_on_a_seam_gets_one_box(owl, giraffe):
    seam = tiles_for((1920, 1080), 768, True)[0].box[2:]
    left, top = (seam - np.reshape(GIRAFFE_BOX, (2, 2)).mean(axis=0)).astype(int).tolist()
    image = Image.new("RGB", (1920, 1080), "white")
    image.paste(Image.open(giraffe), (left, top))
    (found,) = owl.predict(image, "giraffe", tile=True)
    assert overlap(found.box, np.add(GIRAFFE_BOX, (left, top) * 2)) > 0.7
