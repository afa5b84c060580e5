"""Videos, and results for other programs."""

# ruff: noqa: F811  The fixtures are imported.
import csv
from dataclasses import replace
from io import StringIO
from pathlib import Path

import av
import numpy as np
import pytest

import toys
import zoo
from blobs import Blobs, moving_box, ring_and_dot, scene, write_video
from label_support import blobs_path, command  # noqa: F401
from support import assert_one_line_error, overlap, records, serving
from zoo.video import drawn_by_zoo


@pytest.fixture(scope="module")
def detector(tmp_path_factory):
    return toys.load(Blobs, tmp_path_factory.mktemp("toy"), precision="float32")


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".avi", ".mts"])
def test_every_nth_frame_with_its_number_and_time(command, suffix):
    write_video(f"./http:clip{suffix}", 25)  # A name that FFmpeg would take for an address.
    found = records(command("predict", f"http:clip{suffix}", "red", "--every", 10, "--json"))
    assert [(one["frame"], round(one["time"], 2)) for one in found] == [(0, 0), (10, 1), (20, 2)]
    for one in found:
        assert one["detections"][0]["box"] == pytest.approx(moving_box(one["frame"]), abs=1)


@pytest.mark.parametrize("hflip", [False, True])
@pytest.mark.parametrize("rotation", [0, 90, 180, -90])
def test_frames_are_turned_as_a_player_turns_them(tmp_path, rotation, hflip):
    (frame,) = zoo.frames(write_video(tmp_path / "a.mp4", 1, rotation=rotation, hflip=hflip))
    # FFmpeg's rotation is anticlockwise, and its flip comes after it.
    expected = np.rot90(np.asarray(scene((200, 100), red=[moving_box(0)]), int), rotation // 90)
    assert np.abs(np.asarray(frame.picture().image) - expected[:, :: -1 if hflip else 1]).mean() < 3


def test_a_video_that_breaks_off_gives_its_frames_and_then_an_error(detector, tmp_path):
    whole = write_video(tmp_path / "a.mp4", 200, movflags="faststart").read_bytes()
    (tmp_path / "a.mp4").write_bytes(whole[: len(whole) * 2 // 3])
    errors = []
    found = list(detector.predict_many(zoo.frames(tmp_path / "a.mp4"), "red", on_error=errors.append))
    assert 20 < len(found) < 200 and [one.frame for one in found] == list(range(len(found)))
    assert len(errors) == 1 and "a.mp4" in str(errors[0])


def test_a_playlist_under_a_videos_name_is_not_followed(command):
    clip = write_video("real.mts", 5)
    with serving(lambda path: (200, {}, Path(clip).read_bytes())) as (url, requests):
        Path("a.mp4").write_text(
            f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{url}/a.ts\n#EXT-X-ENDLIST\n"
        )
        Path("b.mp4").write_text("ffconcat version 1.0\nfile real.mts\n")
        for name in ("a.mp4", "b.mp4"):
            assert_one_line_error(command("predict", name, "red"), 1, name, "not a video")
        assert not requests
        assert len(records(command("predict", f"{url}/real.mts?key=1", "red", "--json"))) == 5


@pytest.mark.parametrize("name", ["out.mp4", "out.webm", "out.mkv"])
def test_save_writes_a_video_as_long_as_its_source(command, name):
    write_video("a.mp4", 20, rotation=90)
    for _ in range(2):  # It replaces its own.
        assert command("predict", "a.mp4", "red", "--every", 5, "--save", name).returncode == 0
    drawn = list(zoo.frames(name))
    assert [frame.time for frame in drawn] == [0, 0.5, 1, 1.5] and drawn[0].picture().size == (100, 200)
    assert (np.abs(np.asarray(drawn[0].picture().image, int) - (0, 194, 255)).sum(axis=2) < 90).sum() > 100
    with av.open(name) as container:
        assert container.duration / av.time_base == pytest.approx(2, abs=0.05)


def test_videos_and_images_save_into_a_folder(command):
    write_video("a.mov", 3)
    write_video("b.mp4", 1)
    scene().save("c.png")
    assert command("predict", "a.mov", "b.mp4", "c.png", "red", "--save", "out").returncode == 0
    assert [len(list(zoo.frames(f"out/{name}.mp4"))) for name in "ab"] == [3, 1] and Path(
        "out/c.png"
    ).exists()


def test_save_spares_the_users_videos(command):
    before = Path(write_video("a.mp4", 2)).read_bytes(), Path(write_video("mine.mp4", 3)).read_bytes()
    for target, words in (
        ("a.mp4", "source"),
        ("mine.mp4", "did not draw"),
        ("a.jpg", ".mp4"),
        (".", "source"),
    ):
        assert_one_line_error(command("predict", "a.mp4", "red", "--save", target), 2, words)
    assert (Path("a.mp4").read_bytes(), Path("mine.mp4").read_bytes()) == before


def test_a_folders_videos_count_only_if_it_has_no_images(command):
    write_video("a.mp4", 2)
    assert len(records(command("predict", ".", "red", "--json"))) == 2
    scene().save("b.png")
    result = command("predict", ".", "red", "--json")
    assert len(records(result)) == 1 and "a.mp4" in result.stderr


def test_cars_from_above(owl, shared):
    frames = zoo.frames(shared / "data/image_formats/car-detection.mp4", every=40)
    found = {one.frame: one for one in owl.predict_many(frames, "car")}
    assert [len(found[number]) for number in (0, 40, 80, 120, 200)] == [0, 0, 1, 0, 2] and found[
        80
    ].time == 6.4
    assert overlap(found[80].boxes[0], [265, 70, 444, 333]) > 0.7


def test_csv_has_a_row_for_each_detection_and_no_formula(command):
    scene(red=[(10, 20, 50, 60)]).save("=a.png")
    scene().save("none.png")
    labels = ["=1+1", "../x", '@say "hi", é', "-2", " +3"]
    result = command("predict", "--csv", "--masks", "--", "=a.png", "none.png", *labels)
    *rows, empty = csv.DictReader(StringIO(result.stdout))
    assert {row["label"] for row in rows} == {"'=1+1", "../x", '\'@say "hi", é', "'-2", "' +3"}
    assert [rows[0][name] for name in ("image", "x0", "y1", "mask_area")] == [
        "'=a.png",
        "10.00",
        "60.00",
        "1600",
    ]
    assert (empty["image"], empty["label"], empty["width"]) == ("none.png", "", "200")


def test_supervision_gets_boxes_classes_and_masks(detector):
    import supervision as sv

    found = detector.predict(ring_and_dot(), ["lime", "blue", "red"], threshold=0.5, masks=True)
    theirs = found.to_supervision()
    assert theirs.class_id.tolist() == [2, 1] and theirs["class_name"].tolist() == ["red", "blue"]
    assert np.array_equal(theirs.xyxy, found.boxes) and np.array_equal(theirs.confidence, found.scores)
    assert np.array_equal(theirs.area, found.masks.areas)
    sv.LabelAnnotator().annotate(sv.MaskAnnotator().annotate(found.picture(), theirs), theirs)
    assert len(found[:0].to_supervision()) == 0
    assert replace(found, scores=found.scores * np.nan).to_supervision().confidence is None


def test_tags_that_are_not_utf8_do_no_harm(tmp_path):
    path = write_video(tmp_path / "old-camera.mp4", 3)
    content = path.read_bytes()
    assert b"VideoHandler" in content and b"Lavf" in content
    path.write_bytes(content.replace(b"VideoHandler", b"Vid\xe9oHandler").replace(b"Lavf", b"L\xe9vf"))
    assert len(list(zoo.frames(path))) == 3
    assert not drawn_by_zoo(path)
