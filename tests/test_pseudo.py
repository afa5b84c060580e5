"""`zoo pseudo`, on a detector of patches of colour and on OWL-ViT."""

import json

import pytest

import blobs
import toys
import zoo
from label_support import blobs_path, command, fill_folder, snapshot  # noqa: F401
from scenes import Classes, Skimmer, stage
from support import cli, overlap
from zoo import samples
from zoo.data import read_dataset
from zoo.pseudo.looking import Looking
from zoo.pseudo.queries import Generator
from zoo.sources import Source

LEFT, RIGHT = (10, 50, 60, 100), (130, 50, 180, 100)


@pytest.fixture
def pseudo(command, tmp_path):  # noqa: F811
    """Two red patches in each of two photos, which the detector takes for any noun, and an empty photo."""
    (tmp_path / "photos").mkdir()
    for name, boxes in (("a", [LEFT, RIGHT]), ("b", [LEFT, RIGHT]), ("c", [])):
        blobs.scene(red=boxes).save(tmp_path / f"photos/{name}.png")
    return lambda *options: command("pseudo", "photos", "--out", "set", "--attribute", "none", *options)


def expressions(folder):
    return {
        one.name: {item.text: item.box for item in one.expressions} for one in read_dataset(folder).samples
    }


def test_it_writes_what_eval_reads(pseudo, command, tmp_path):  # noqa: F811
    result = pseudo("patch")
    assert "12 queries for 4 objects in 2 of 3 images, model-labelled by blobs" in result.stdout
    wordings = ("patch {}", "patch on the {}", "{} patch")
    expected = {
        text.format(side): box for side, box in (("left", LEFT), ("right", RIGHT)) for text in wordings
    }
    assert expressions(tmp_path / "set") == {"a.png": expected, "b.png": expected}
    assert json.loads((tmp_path / "set/refs.json").read_text())["info"]["model_labelled"]
    assert read_dataset(tmp_path / "set").labelled_by == "blobs"
    sheet = (tmp_path / "set/review.html").read_text()
    assert "Model-labelled by blobs" in sheet and "patch on the left (+2)" in sheet
    assert json.loads(command("eval", "set", "--json").stdout)["Acc@0.5"] == 1


def test_another_draw_needs_no_detector(pseudo, tmp_path, monkeypatch):
    pseudo("patch")
    first = snapshot(tmp_path / "set")
    (calls := tmp_path / "calls").mkdir()
    monkeypatch.setenv("BLOBS_CALLS", str(calls))
    assert "16 queries" in pseudo("patch", "--keep-ambiguous", "--per-image", 20).stdout
    assert "patch" in expressions(tmp_path / "set")["a.png"]
    pseudo("patch")
    assert snapshot(tmp_path / "set") == first and not list(calls.iterdir())
    assert 'differs in nouns (was ["patch"])' in pseudo("cup").stderr


def test_new_photos_join_corrections(pseudo, tmp_path):
    pseudo("patch")
    refs = tmp_path / "set/refs.json"
    refs.write_text(refs.read_text().replace('"left patch"', '"my own words"'))
    blobs.scene(red=[LEFT]).save(tmp_path / "photos/d.png")
    (tmp_path / "photos/e.png").write_bytes(b"no image")
    result = pseudo("patch")
    assert result.returncode == 1 and "e.png" in result.stderr
    found = expressions(tmp_path / "set")
    assert found["a.png"]["my own words"] == LEFT and found["d.png"] == {"patch": LEFT}


def test_a_deleted_photo_leaves_a_corrected_file(pseudo, tmp_path):
    pseudo("patch")
    refs = tmp_path / "set/refs.json"
    refs.write_text(refs.read_text().replace('"left patch"', '"my own words"'))
    (tmp_path / "set/images/a.png").unlink()
    pseudo("patch")
    assert [image["file_name"] for image in json.loads(refs.read_text())["images"]] == ["b.png", "c.png"]
    assert expressions(tmp_path / "set")["b.png"]["my own words"] == LEFT


@pytest.mark.full
def test_ray_gives_the_same_files(command, blobs_path, tmp_path):  # noqa: F811
    fill_folder(tmp_path / "photos", 12)
    (tmp_path / "photos/broken.jpg").touch()
    arguments = "pseudo", "photos", "patch", "--val", 0.25, "-m", "blobs"
    command(*arguments, "--out", "here")
    result = cli(*arguments, "--out", "set", "--ray", PYTHONPATH=blobs_path[1], HOME=tmp_path)
    assert result.returncode == 1 and "Ray worker" in result.stderr, result.stderr
    assert snapshot(tmp_path / "set") == snapshot(tmp_path / "here") and expressions(tmp_path / "set")


def test_a_share_is_set_aside(pseudo, tmp_path):
    (tmp_path / "photos/c.png").unlink()
    (tmp_path / "nouns.txt").write_bytes(b"\xef\xbb\xbf Patch \r\n\r\n")
    pseudo("--nouns", "nouns.txt", "--val", 0.5)
    train, val = (read_dataset(tmp_path / "set", split=name).samples for name in ("train", "val"))
    assert sorted(one.name for one in (*train, *val)) == ["a.png", "b.png"]
    assert "left patch" in expressions(tmp_path / "set")["a.png"]


@pytest.mark.parametrize(
    ("options", "words"),
    [(["hat"], "'person'"), (["--raw"], "--raw"), (["--threshold", 2], "0 to 1"), (["杯子"], "English")],
)
def test_a_bad_request_writes_nothing(pseudo, tmp_path, options, words):
    result = pseudo(*options)
    assert (result.returncode, len(result.stderr.splitlines())) == (2, 1) and words in result.stderr
    assert not (tmp_path / "set").exists()


def queries_by(detector, nouns, *things):
    looking = Looking.of(detector, nouns, "colour", 0.3)
    (record,) = looking(detector, [Source.of(stage(*things))], pytest.fail)
    return {query.text for query in Generator().pool(record)}


def test_fixed_classes_are_the_nouns_and_have_no_colours(tmp_path):
    assert queries_by(toys.load(Classes, tmp_path), [], ("red car", (100, 100, 400, 400))) == {"car"}


@pytest.mark.parametrize(
    ("trait", "words"),
    [({"gives_confidence": False}, "no confidence"), ({"assumes_presence": True}, "absent")],
)
def test_a_model_that_cannot_tell_what_is_there_is_refused(tmp_path, trait, words):
    with pytest.raises(zoo.UsageError, match=words):
        queries_by(toys.load(Skimmer, tmp_path, **trait), [])


def test_real_colours_are_judged_and_people_get_none(owl):
    looking = Looking.of(owl, ["person", "saucer", "giraffe"], "colour", None)
    coffee, astronaut = looking(owl, map(Source.of, (samples.COFFEE, samples.ASTRONAUT)), pytest.fail)
    (saucer,), (person,) = (Generator()(record) for record in (coffee, astronaut))
    assert (
        saucer.text in ("red saucer", "brown saucer") and overlap(saucer.target.box, [76, 70, 480, 390]) > 0.7
    )
    assert person.text == "person" and overlap(person.target.box, [20, 15, 368, 512]) > 0.7


@pytest.mark.full
def test_the_defaults_on_real_weights(needs_hub, tmp_path):
    result = cli("pseudo", samples.COFFEE.parent, "--out", tmp_path, "-m", "owlvit-b32")
    assert result.returncode == 0, result.stderr
    found = expressions(tmp_path)
    assert any("cup" in text for text in found["coffee.jpg"])
    assert any("person" in text for text in found["astronaut.jpg"])
