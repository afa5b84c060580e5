"""The demo's models, files and text, without a server."""

import gc
import os
import shlex
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest

import toys
from toys import toy_weights
from zoo import ImageError, QueryError, WeightsError, samples
from zoo.notes import note
from zoo.obtaining import obtain
from zoo.runtimes.choice import Choice
from zoo_demo.files import Files
from zoo_demo.results import Search
from zoo_demo.service import Service, explain
from zoo_demo.shelf import Shelf
from zoo_demo.tasks import Task, read_text


def shelf_of(folder, model_class=toys.Colours, budget=1e9, **sizes):
    settings = "".join(
        f'[models.{name}]\nfamily = "toy"\npath = "{toy_weights(folder / name, size)}"\n'
        for name, size in sizes.items()
    )
    catalogue = toys.catalogue_of(model_class, folder / "toy", settings)
    return Shelf(catalogue, obtain(catalogue["toy"]), Choice.of("cpu", "auto", "auto"), budget)


def uploaded(files, name, content):
    path = files.new_download(name)
    path.write_bytes(content)
    return files.upload({"path": str(path)})


class Slow(toys.Colours):
    noted, may_finish, made = Event(), Event(), 0

    def __init__(self, checkpoint, runtime):
        super().__init__(checkpoint, runtime)
        Slow.made += 1
        note("Preparing the toy.")
        self.noted.set()
        assert self.may_finish.wait(60)


def test_the_least_recently_used_model_makes_room(tmp_path):
    shelf = shelf_of(tmp_path, budget=4500, a=1000, b=1000, c=1000, huge=9000)

    def use(name):
        return weakref.ref(shelf.fetch(shelf.entry(name)).detector.result())

    a, b = use("a"), use("b")
    assert use("a")() is a()
    use("c")
    gc.collect()
    assert list(shelf.loaded()) == ["a", "c"] and b() is None
    use("huge")
    assert list(shelf.loaded()) == ["huge"]


def test_visitors_share_one_load_and_see_its_notes(tmp_path):
    shelf = shelf_of(tmp_path, Slow)
    with ThreadPoolExecutor(8) as pool:
        loadings = list(pool.map(shelf.fetch, [shelf.entry("toy")] * 8))
    assert Slow.noted.wait(60)
    note("From another thread.")
    assert {loading.progress() for loading in loadings} == {("Preparing the toy.", None)}
    Slow.may_finish.set()
    assert len({loading.detector.result() for loading in loadings}) == Slow.made == 1


def test_a_new_query_reuses_the_image_and_a_comparison_does_not(tmp_path, owl, monkeypatch):
    service = Service(shelf_of(tmp_path), Files(tmp_path))
    upload = uploaded(service.files, "a.jpg", samples.COFFEE.read_bytes() + b"seen by no other test")
    encoded, encode = [], owl._model.encode_images
    monkeypatch.setattr(owl._model, "encode_images", lambda pixels: encoded.append(1) or encode(pixels))
    for query in ("cup", "spoon"):
        assert service.run(Search(upload, owl.entry, (query,)), owl).at(0.2).labels == [query]
    assert len(encoded) == 1
    service.run(Search(upload, owl.entry, ("cup",)), owl, afresh=True)
    assert len(encoded) == 2


def test_selecting_from_a_result_is_the_same_as_running_at_that_threshold(tmp_path, owl):
    service, queries = Service(shelf_of(tmp_path), Files(tmp_path)), samples.QUERIES[samples.ASTRONAUT]
    upload = uploaded(service.files, "-my photo.jpg", samples.ASTRONAUT.read_bytes())
    result = service.run(Search(upload, owl.entry, queries), owl)
    for threshold in (0.02, 0.05, 0.14, 0.9):
        assert list(result.at(threshold)) == list(owl.predict(upload.path, queries, threshold=threshold))
    options = ["-m", "owlvit-b32", "--threshold", "0", "--top", "100"]
    assert shlex.split(result.command(0, [])) == ["zoo", "predict", *options, "--", "-my photo.jpg", *queries]
    assert f"--raw --threshold {owl.entry.threshold:g} " in result.command(owl.entry.threshold, ["--raw"])


def test_files_go_when_unused_or_when_there_is_no_room(tmp_path):
    files = Files(tmp_path)
    example = files.example(samples.COFFEE)
    uploads = {name: uploaded(files, name, bytes(100)) for name in ("stale", "used", "older", "newer")}
    for path, minutes in zip(
        [example, *(u.path for u in uploads.values())], (99, 31, 31, 29, 1), strict=True
    ):
        os.utime(path.parent, (time.time() - 60 * minutes,) * 2)
    uploads["used"].read()

    def left():
        return {path.name for path in tmp_path.glob("*/*")}

    files.sweep()
    assert left() == {"coffee.jpg", "used", "older", "newer"}
    files.sweep(room=250)
    assert left() == {"coffee.jpg", "used", "newer"} and len(list(tmp_path.iterdir())) == 3
    with pytest.raises(ImageError, match="Upload it again"):
        uploads["stale"].read()


@pytest.mark.parametrize(
    "typed, queries",
    [
        (" red car,bicycle , red car,", ("red car", "bicycle")),
        ("cup\r\n\nspoon", ("cup", "spoon")),
        ('"red, white and blue flag", 12" record', ("red, white and blue flag", '12" record')),
        (None, ()),
    ],
)
def test_queries_as_typed(typed, queries):
    assert read_text(typed, Task.FIND) == queries


def test_a_sentence_is_taken_whole():
    assert read_text("a cup, and a spoon ", Task.GROUND) == ("a cup, and a spoon",)
    with pytest.raises(QueryError, match="Type a question"):
        read_text(" ", Task.ASK)


def test_a_visitor_is_not_told_the_servers_folders():
    error = WeightsError(
        "/srv/my models/a/model.safetensors is corrupt (cut short). See https://example.org/a/b."
    )
    assert explain(error) == "model.safetensors is corrupt (cut short). See https://example.org/a/b."
