"""`zoo label`: what it writes, as other programs read it."""

# ruff: noqa: F811  The fixtures are imported.
import json
import os
import re
from pathlib import Path

import numpy as np
import pytest
import supervision as sv
from PIL import ExifTags, Image
from pycocotools.coco import COCO

from blobs import moving_box, ring_and_dot, scene, write_video
from label_support import blobs_path, command, fill_folder, snapshot  # noqa: F401
from support import assert_one_line_error, serving
from zoo.data import read_dataset
from zoo.data.shapes import encode, to_masks
from zoo.data.writing.outlines import outline
from zoo.masks import Masks

FORMATS = ["coco", "yolo", "voc"]
WIDE = (400, 200)


def read_outside(kind, out, masks=False):
    if kind == "coco":
        return sv.DetectionDataset.from_coco(f"{out}/images", f"{out}/instances.json", force_masks=masks)
    if kind == "yolo":
        return sv.DetectionDataset.from_yolo(f"{out}/images", f"{out}/labels", f"{out}/data.yaml", masks)
    return sv.DetectionDataset.from_pascal_voc(f"{out}/JPEGImages", f"{out}/Annotations")


def awkward_photos(folder):
    """Gives each image's name in the set, with its boxes."""
    for inner in ("a", "b"):
        (folder / inner).mkdir(parents=True)
    red, blue = [40, 20, 120, 100], [200, 120, 400, 200]
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    turned = scene(WIDE, red=[red]).transpose(Image.Transpose.ROTATE_90)
    turned.save(folder / "turned.jpg", exif=exif, quality=100, subsampling=0)
    scene(WIDE, red=[red], blue=[blue]).save(folder / "cafe\u0301 au lait & <co>.png")
    scene(WIDE, red=[red]).save(folder / "a" / "same.png")
    scene(WIDE, blue=[blue]).save(folder / "b" / "same.png")
    scene(WIDE, blue=[red]).save(folder / "b" / "same.tif")
    scene(WIDE).save(folder / "nothing.png")
    return {
        "turned.jpg": {"red": red},
        "caf\xe9 au lait & _co_.png": {"red": red, "blue": blue},
        "a_same.png": {"red": red},
        "b_same.png": {"blue": blue},
        "b_same-2.png": {"blue": red},
        "nothing.png": {},
    }


@pytest.mark.parametrize("kind", FORMATS)
def test_each_format_reads_back_to_the_same_boxes(command, tmp_path, kind):
    expected = awkward_photos(tmp_path / "photos")
    before = snapshot(tmp_path / "photos")
    result = command("label", "photos", "red", "blue", "--out", "set", "--format", kind)
    assert result.returncode == 0 and "6 images (1 with nothing found)" in result.stdout, result.stderr
    assert snapshot(tmp_path / "photos") == before
    theirs, ours = read_outside(kind, "set"), read_dataset("set")
    readings = [
        {
            Path(path).name: {
                theirs.classes[n]: box for n, box in zip(found.class_id, found.xyxy, strict=True)
            }
            for path, found in theirs.annotations.items()
        },
        {
            one.path.name: {ours.classes[n]: box for n, box in zip(one.classes, one.boxes, strict=True)}
            for one in ours.samples
        },
    ]
    for reading in readings:
        rounded = {
            name: {k: box.round(2).tolist() for k, box in one.items()} for name, one in reading.items()
        }
        assert rounded == expected
    for sample in ours.samples:  # Upright also for a reader that ignores EXIF.
        with Image.open(sample.path) as image:
            assert image.size == WIDE and ExifTags.Base.Orientation not in image.getexif()
    assert ours.labelled_by == "blobs"


@pytest.mark.parametrize("kind", FORMATS)
def test_masks_read_back(command, tmp_path, kind):
    ring_and_dot().save("a.png")
    ring = (np.asarray(ring_and_dot()) == (255, 0, 0)).all(axis=2)
    assert (
        command("label", "a.png", "red", "blue", "--masks", "--out", "set", "--format", kind).returncode == 0
    )
    if kind == "voc":
        assert np.array_equal(np.asarray(Image.open("set/SegmentationClass/a.png")) == 1, ring)
        assert np.unique(Image.open("set/SegmentationObject/a.png")).tolist() == [0, 1, 2]
        return
    mask = read_outside(kind, "set", masks=True)[0][2].mask[0]
    assert (mask & ring).sum() / (mask | ring).sum() > 0.96 and not mask[95, 80]
    if kind == "coco":
        coco = COCO("set/instances.json")
        assert np.array_equal(coco.annToMask(coco.anns[1]), ring) and coco.anns[1]["area"] == ring.sum()


@pytest.mark.parametrize("seed", range(4))
def test_one_polygon_holds_every_piece_and_hole(seed):
    coarse = np.random.default_rng(seed).random((8, 10)) > 0.5
    mask = coarse.repeat(12, 0).repeat(12, 1)
    points = outline(Masks.encode([mask], 120, 96).to_coco()[0])
    drawn = to_masks([encode([points.ravel().tolist()], 120, 96)], 120, 96)[0]
    assert (drawn != mask).mean() < 0.02


@pytest.mark.parametrize("kind", FORMATS)
def test_labels_stay_text(command, tmp_path, kind):
    labels = ["=1+1", "../x", "<b>&amp;", "no", "007", "a: b # c"]
    scene(red=[(0, 0, 50, 50)]).save("a.png")
    assert command("label", "a.png", *labels, "--out", "in/set", "--format", kind).returncode == 0
    assert (
        sorted(read_outside(kind, "in/set").classes)
        == sorted(read_dataset("in/set").classes)
        == sorted(labels)
    )
    assert os.listdir("in") == ["set"]  # noqa: PTH208
    assert "<b>&amp;" not in Path("in/set/review.html").read_text()


def test_several_phrases_make_one_class_and_one_box(command):
    scene(red=[(0, 0, 50, 50)], lime=[(100, 100, 150, 190)], blue=[(60, 0, 90, 20)]).save("a.png")
    command("label", "a.png", "blue", "--class", "warm=red,crimson,lime", "--out", "set")
    data = read_dataset("set")
    assert data.classes == ("blue", "warm") and sorted(data.samples[0].classes) == [0, 1, 1]
    twice = command("label", "a.png", "--class", "a=red", "--class", "b=red", "--out", "other")
    assert_one_line_error(twice, 2, "'red'", "both")


@pytest.mark.parametrize("kind", FORMATS)
def test_a_split_has_its_share_and_keeps_its_images_as_the_set_grows(command, tmp_path, kind):
    def splits(count):
        fill_folder(tmp_path / "photos", count)
        command("label", "photos", "red", "--out", "set", "--format", kind, "--val", 0.25)
        return [
            {one.path.name for one in read_dataset("set", split=name).samples} for name in ("train", "val")
        ]

    train, val = splits(12)
    assert (len(train), len(val), len(train | val)) == (9, 3, 12)
    more_train, more_val = splits(24)
    assert train < more_train and val <= more_val and len(more_train | more_val) == 24


def test_a_video_gives_its_frames_with_their_times(command):
    write_video("clip.mp4", 40, size=(200, 200))
    assert command("label", "clip.mp4", "red", "--out", "set", "--every", 4, "--val", 0.2).returncode == 0
    train, val = (COCO(f"set/instances_{split}.json") for split in ("train", "val"))
    assert [image["frame"] for image in train.imgs.values()] == list(range(0, 32, 4))
    assert [(one["file_name"], one["time"]) for one in val.imgs.values()] == [
        ("clip-frame000032.jpg", 3.2),
        ("clip-frame000036.jpg", 3.6),
    ]
    assert read_dataset("set", split="val").samples[1].boxes[0] == pytest.approx(moving_box(36), abs=1)


def test_corrupt_files_are_listed_and_skipped(command, tmp_path):
    photos = fill_folder(tmp_path / "photos", 6)
    whole = (photos / "3.png").read_bytes()
    (photos / "3.png").write_bytes(whole[: len(whole) // 2])
    (photos / "empty.jpg").touch()
    (photos / "dangling.jpg").symlink_to("nowhere")
    Path("text.mp4").write_text("no video")
    arguments = "label", "photos", "text.mp4", "red", "--out", "set"
    result = command(*arguments)
    listed = Path("set/skipped.txt").read_text()
    assert result.returncode == 1 and len(listed.splitlines()) == 4
    for name in ("3.png", "empty.jpg", "dangling.jpg", "text.mp4"):
        assert name in listed and name in result.stderr
    boxes = {one.name: one.boxes[:, 0].tolist() for one in read_dataset("set").samples}
    assert boxes == {"0.png": [], "1.png": [1], "2.png": [2], "4.png": [4], "5.png": []}
    (photos / "3.png").write_bytes(whole)
    for name in ("empty.jpg", "dangling.jpg"):
        (photos / name).unlink()
    write_video("text.mp4", 1)
    assert command(*arguments).returncode == 0 and len(read_dataset("set")) == 7
    assert not Path("set/skipped.txt").exists()


def test_the_contact_sheet_has_the_least_sure_first(command, tmp_path):
    for name, side in (("large", 150), ("small #1", 10), ("middle", 60), ("none", 0)):
        scene(red=[(0, 0, side, side)]).save(tmp_path / f"{name}.png")
    command("label", ".", "red", "--out", "set")
    shown = [
        re.findall('<img src="images/(.*?).png"', page.read_text())
        for page in sorted(Path("set").glob("*.html"))
    ]
    assert shown == [["none"], ["small%20%231", "middle", "large"]]


def test_tiles_reach_the_model(command):
    scene((1200, 900), red=[(500, 400, 508, 408)], blue=[(0, 0, 300, 300)]).save("a.png")
    for options, count in (
        (["--no-tile"], 0),
        (["--tile"], 1),
        (["--tile-size", 300], 1),
    ):
        assert command("label", "a.png", "red", "--out", "set", "--fresh", *options).returncode == 0
        assert len(read_dataset("set").samples[0].boxes) == count


def test_links_and_urls(command, tmp_path):
    fill_folder(tmp_path / "photos", 2)
    with serving(lambda path: (200, {}, Path("photos/1.png").read_bytes())) as (url, requests):
        command("label", "photos", f"{url}/far.png", "red", "--out", "set", "--link")
    assert Path("set/images/1.png").readlink() == tmp_path / "photos/1.png" and len(requests) == 1
    assert Path("set/images/far.png").read_bytes() == Path("photos/1.png").read_bytes()


def test_names_that_no_format_could_hold(command, tmp_path):
    (tmp_path / "photos").mkdir()
    for name in (b"latin\xe9", b"two\nlines", b"x" * 250, b"Case", b"case", b"nul", b"v-frame000000"):
        scene().save(os.fsdecode(b"photos/" + name + b".png"))
    write_video("v.mp4", 1)
    assert command("label", "photos", "v.mp4", "red", "--out", "set", "--format", "voc").returncode == 0
    assert len({one.path.stem.casefold() for one in read_dataset("set", split="train").samples}) == 8


def test_wrong_usage_writes_nothing(command, tmp_path):
    fill_folder(tmp_path / "mine" / "images", 1)
    for arguments, words in [
        (["red", "--out", "mine"], "did not write"),
        (["red", "--out", "mine/images/0.png"], "not a folder"),
        (["red", "--out", "set", "--val", 20], "0.2"),
        (["red", "--out", "set", "--threshold", 2], "threshold"),
        (["red", "--out", "set", "--workers", 2], "--ray"),
        (["red", "--out", "set", "--not", "red"], "ruled out"),
        (["--out", "set"], "at least one query"),
    ]:
        assert_one_line_error(command("label", "mine/images", *arguments), 2, words)
    assert [path.name for path in tmp_path.rglob("*")] == ["mine", "images", "0.png"]


@pytest.mark.full
def test_real_photos_in_every_orientation(command, shared, needs_hub):
    photos = [shared / f"data/image_formats/Portrait_{number}.jpg" for number in (1, 3, 6, 7)]
    result = command(
        "label", *photos, "person", "--top", 1, "--threshold", 0, "--out", "set", "-m", "owlvit-b32"
    )
    assert result.returncode == 0, result.stderr
    content = json.loads(Path("set/instances.json").read_text())
    assert {Image.open(f"set/images/{image['file_name']}").size for image in content["images"]} == {
        (1200, 1800)
    }
    boxes = np.array([one["bbox"] for one in content["annotations"]])
    assert len(boxes) == 4 and np.abs(boxes - boxes[0]).max() < 25
