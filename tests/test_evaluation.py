"""`zoo eval` and `zoo compare`, on a detector of colours whose right answers are known."""

import io
import json
import os
import re
import tarfile
from dataclasses import replace
from html.parser import HTMLParser

import pytest
import typer

import toys
from coco import by_pycocotools, write_json
from support import assert_one_line_error, cli, hub_of, records, serving
from zoo.cli.app import app
from zoo.data import DataError, read_dataset
from zoo.data.archives import unpacked
from zoo.errors import UsageError
from zoo.evaluate import Found, ovdeval, scoring
from zoo.evaluate.evaluation import Evaluation, evaluate
from zoo.evaluate.report import Contender, verdict
from zoo.evaluate.running import Protocol, Run
from zoo.evaluate.suite import read_suite

SCENES = [{"red": (0, 0), "blue": (2, 1)}, {"red": (3, 3)}, {}, {"blue": (1, 2), "red": (1, 0)}]
PERFECT = dict.fromkeys(["AP", "AP50", "AP75", "precision", "recall", "F1"], 1)
MARKUP = "<script>alert(1)</script> & co"


class Counting(toys.Colours):
    calls = []  # noqa: RUF012
    interrupt_at = None

    def detect(self, image, phrases):
        if len(self.calls) == self.interrupt_at:
            raise KeyboardInterrupt
        self.calls.append(list(phrases))
        return super().detect(image, phrases)


@pytest.fixture
def calls(monkeypatch):
    monkeypatch.setattr(Counting, "calls", [])
    return Counting.calls


def write_set(path, images, names=None, **about_images):
    """The scenes in COCO's format. `names` renames their colours."""
    names = {"red": "red", "blue": "blue"} | (names or {})
    content = {
        "images": [],
        "annotations": [],
        "categories": [{"id": 2 * n + 1, "name": name} for n, name in enumerate(names.values())],
    }
    images.mkdir(parents=True, exist_ok=True)
    for image, scene in enumerate(SCENES):
        toys.painted(**scene).save(images / f"{image}.png")
        content["images"].append(
            {"id": image, "file_name": f"{image}.png", "width": 400, "height": 200} | about_images
        )
        for colour, (column, row) in scene.items():
            x, y, number = 100 * column, 50 * row, len(content["annotations"]) + 1
            item = {"id": number, "image_id": image, "category_id": 2 * list(names).index(colour) + 1}
            upper_half = [[x, y, x + 100, y, x + 100, y + 25, x, y + 25]]
            content["annotations"].append(
                item | {"bbox": [x, y, 100, 50], "area": 5000, "iscrowd": 0, "segmentation": upper_half}
            )
    return write_json(path, content)


def write_expressions(path):
    content = json.loads(write_set(path, path.parent / "images").read_bytes())
    for item in content["annotations"]:
        item["expression"] = "red" if item["category_id"] == 1 else "blue"
    content["annotations"][-1]["expression"] = "\u7ea2\u8272"
    return write_json(path, content | {"absent": [{"id": 1, "image_id": 2, "expression": "lime"}]})


def pack(archive, members):
    with tarfile.open(archive, "w:gz") as tape:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tape.addfile(member, io.BytesIO(content))
    return archive


@pytest.fixture
def scenes(tmp_path):
    return write_set(tmp_path / "set/instances.json", tmp_path / "set/images")


@pytest.fixture
def command(tmp_path, monkeypatch, config, capsys):
    """Runs `zoo` in this process, with the models `sharp` and `lax`, and gives what it printed."""
    toys.install_plain(tmp_path / "site", "hues", model_class="test_evaluation:Counting")
    toys.catalogue_of(Counting, tmp_path / "weights")
    entry = '[models.{}]\nfamily = "hues"\npath = "weights"\nthreshold = {}\n'
    config(entry.format("sharp", 0.9) + entry.format("lax", 0.06))
    monkeypatch.syspath_prepend(tmp_path / "site")

    def run(*arguments, code=None):
        assert typer.main.get_command(app).main(list(map(str, arguments)), standalone_mode=False) == code
        return capsys.readouterr().out

    return run


def test_figures_and_saved_predictions(command, scenes, tmp_path):
    saved = tmp_path / "new/found.json"
    assert json.loads(
        command("eval", scenes.parent, "-m", "sharp", "--json", "--save", saved)
    ) == pytest.approx(PERFECT)
    again = command(
        "eval", scenes, "--predictions", saved, "--threshold", 0.9, "--json", "--details", "--limit", 2
    )
    assert json.loads(again)["classes"]["red"] == pytest.approx({"objects": 2} | PERFECT)
    assert re.search(r"\n  blue +2 +1\.000", command("eval", scenes, "-m", "sharp"))
    assert by_pycocotools(scenes, saved).stats[0] == pytest.approx(1)


def test_an_interrupted_run_goes_on(command, scenes, calls, monkeypatch):
    monkeypatch.setattr(Counting, "interrupt_at", 3)
    command("eval", scenes, "-m", "sharp", code=130)
    monkeypatch.setattr(Counting, "interrupt_at", None)
    resumed = command("eval", scenes, "-m", "sharp", "--json")
    assert len(calls) == 4
    assert command("eval", scenes, "-m", "sharp", "--json", "--fresh") == resumed
    assert len(calls) == 8


def test_saved_results_are_never_stale(scenes, tmp_path, calls):
    def new_calls(settings="", **protocol):
        calls.clear()
        result = evaluate(
            toys.load(Counting, tmp_path / "toy", settings), read_dataset(scenes), Protocol(**protocol)
        )
        return len(calls), round(result.summary["recall"], 2)

    assert [new_calls(), new_calls(), new_calls(threshold=0.5)] == [(4, 1), (0, 1), (0, 1)]
    toys.painted().save(scenes.parent / "images/1.png")
    assert new_calls() == (1, 0.8)
    assert new_calls(wordings={"blue": ["lime"]}) == (4, 0.4)
    assert new_calls("nms_iou = 0.2") == (4, 0.8)
    assert new_calls("nms_iou = 0.2", raw=True)[0] == 4


def test_the_cap_does_not_cut_the_default_answer(scenes, tmp_path, monkeypatch):
    monkeypatch.setitem(scoring.MOST_DETECTIONS, "coco", 3)
    detector, dataset = toys.load(toys.Colours, tmp_path / "toy"), read_dataset(scenes)
    for threshold, counts in ((0.9, [3] * 4), (0.06, [32] * 4), (0.9, [3] * 4)):
        assert [
            len(one) for one in evaluate(detector, dataset, Protocol(threshold=threshold)).run.found
        ] == counts


def test_class_wordings(command, tmp_path):
    path = write_set(tmp_path / "set.json", tmp_path / "images", {"red": "RBC"})
    assert json.loads(command("eval", path, "-m", "sharp", "--json"))["recall"] == 0.4
    worded = command("eval", path, "-m", "sharp", "--json", "--class", "RBC=red, Red")
    assert json.loads(worded) == pytest.approx(PERFECT)
    with pytest.raises(UsageError, match="Did you mean 'RBC'"):
        command("eval", path, "-m", "sharp", "--class", "rbc=red")


def test_a_refused_query_is_a_miss(command, tmp_path, caplog, monkeypatch):
    path = write_set(tmp_path / "set.json", tmp_path / "images", {"blue": "\u84dd\u8272"})
    assert "Queries refused, and counted as misses: 1." in command("eval", path, "-m", "sharp")
    assert "refused 1 of 2 queries" in caplog.text
    monkeypatch.delenv("ZOO_CONFIG")
    result = evaluate(toys.load(toys.Primaries, tmp_path / "toy"), read_dataset(path))
    assert (result.summary["AP"], result.summary["recall"]) == pytest.approx((0.5, 0.6))


def test_an_image_that_breaks_off_does_not_stop_the_others(command, scenes):
    broken = scenes.parent / "images/1.png"
    broken.write_bytes(broken.read_bytes()[:200])
    figures = json.loads(command("eval", scenes, "-m", "sharp", "--json", code=1))
    assert (figures["precision"], figures["recall"]) == (1, 0.8)


def test_mask_ap(scenes, tmp_path):
    detector, dataset = toys.load(toys.Talkative, tmp_path / "toy"), read_dataset(scenes)
    assert evaluate(detector, dataset, Protocol(masks=True)).summary == pytest.approx(PERFECT)
    lower = [
        replace(s, shapes=[[[x0, y0 + 25, x1, y0 + 25, x1, y1, x0, y1]] for x0, y0, x1, y1 in s.boxes])
        for s in dataset.samples
    ]
    assert evaluate(detector, replace(dataset, samples=lower), Protocol(masks=True)).summary["AP"] == 0


def test_referring(command, tmp_path, calls):
    path, saved = write_expressions(tmp_path / "refs.json"), tmp_path / "found.json"
    assert "Of 1 expressions that match nothing, 1 rightly" in command(
        "eval", path, "-m", "sharp", "--save", saved
    )
    assert calls == [["red"], ["blue"], ["red"], ["lime"], ["blue"]]
    figures = json.loads(command("eval", path, "--predictions", saved, "--json"))
    assert figures == pytest.approx({"Acc@0.5": 0.8, "precision": 0.8, "recall": 0.8, "F1": 0.8})


def test_a_model_without_confidence(scenes, tmp_path):
    detector = toys.load(toys.Colours, tmp_path / "toy", gives_confidence=False)
    assert (
        evaluate(detector, read_dataset(write_expressions(tmp_path / "refs.json"))).summary["Acc@0.5"] == 0.8
    )
    with pytest.raises(UsageError, match="no AP"):
        evaluate(detector, read_dataset(scenes))


@pytest.mark.parametrize(
    ("options", "code", "words"),
    [
        ([], 1, "1 of the 4 images"),
        (["--metric", "lvis"], 2, "neg_category_ids"),
        (["--predictions", "found.json"], 2, "does not go with --model"),
        (["--limit", 1, "--save", "instances.json"], 2, "something other than predictions"),
    ],
)
def test_faults_come_before_the_model_loads(scenes, options, code, words):
    (scenes.parent / "images/2.png").unlink()
    assert_one_line_error(cli("eval", ".", "-m", "unheard-of", *options, cwd=scenes.parent), code, words)


def write_benchmark(folder):
    """OVDEval's layout, with these scenes in each subset. It is not OVDEval's data."""
    for subset in ovdeval.SUBSETS[1:]:
        path, images = folder / f"annotations/{subset}.json", folder / "images" / subset
        write_set(path, images, {"lime": "lime"}, text=["red"], neg_text=["lime"])
    return folder


def test_ovdeval_asks_each_subset_by_its_rule(command, scenes, tmp_path, calls):
    folder, saved = write_benchmark(tmp_path / "OVDEval"), tmp_path / "found"
    options = "--coco", scenes, "--json", "--details"
    figures = json.loads(command("eval", folder, "-m", "sharp", "--raw", "--save", saved, *options))
    assert calls[::4] == [["red", "blue"], *[["red", "blue", "lime"]] * 3, *[["red", "lime"]] * 5]
    assert list(figures["subsets"]) == list(ovdeval.SUBSETS)
    aspects = {name: one["NMS-AP"] for name, one in figures["aspects"].items()}
    assert aspects == pytest.approx(dict.fromkeys(ovdeval.ASPECTS, 0.5) | {"object": 1, "proper noun": 1})
    assert figures["NMS-AP"] == pytest.approx(6.5 / 9)
    assert (
        json.loads(command("eval", folder, "--predictions", saved, *options))["NMS-AP"] == figures["NMS-AP"]
    )
    assert json.loads(command("eval", folder, "-m", "sharp", "--split", "logo", "--json"))[
        "NMS-AP"
    ] == pytest.approx(1)


def test_ovdeval_from_the_hub(tmp_path):
    folder, repo = write_benchmark(tmp_path / "OVDEval"), tmp_path / "repo"
    repo.mkdir()
    (repo / "loader.py").touch()
    for subset in ("color", "position"):
        members = {
            f"{subset}/{file.name}": file.read_bytes() for file in (folder / "images" / subset).iterdir()
        }
        pack(repo / f"{subset}.tar.gz", members)
        (repo / f"{subset}.json").write_bytes((folder / f"annotations/{subset}.json").read_bytes())
        write_json(
            tmp_path / f"found/{subset}.json",
            [{"image_id": 1, "category_id": 1, "bbox": [300, 150, 100, 50], "score": 1}],
        )
    arguments, hub = (
        ("eval", ovdeval.REPO, "--predictions", tmp_path / "found", "--json"),
        hub_of({ovdeval.REPO: repo}),
    )
    with serving(lambda path: hub(path.removeprefix("/datasets"))) as (url, requests):
        settings = {"HF_ENDPOINT": url, "HF_HUB_CACHE": tmp_path / "hub", "HF_HUB_OFFLINE": 0}
        online = records(cli(*arguments, **settings))
        offline = cli(*arguments, **settings | {"HF_HUB_OFFLINE": 1})
    assert records(offline) == online and "not on disk: logo, landmark" in offline.stderr
    assert online[0]["recall"] == 0.2
    assert not any("loader.py" in path for path, _ in requests)
    (snapshot,) = (tmp_path / "hub").glob("datasets--*/snapshots/*")
    assert all(s.path.is_file() for part in read_suite(str(snapshot)).parts.values() for s in part.samples)


def test_an_archive_stays_in_its_folder(tmp_path):
    assert os.listdir(unpacked(pack(tmp_path / "a.tar.gz", {"a.jpg": b"", "run.sh": b""}))) == ["a.jpg"]  # noqa: PTH208
    with pytest.raises(DataError, match="lies outside"):
        unpacked(pack(tmp_path / "b.tar.gz", {"../a.jpg": b""}))


def test_the_published_rows_give_the_papers_totals():
    rows = ovdeval.published(ovdeval.SUBSETS).values()
    totals = [100 * sum(one[name] for one in row.values()) / 9 for row in rows for name in ("NMS-AP", "AP")]
    # OmDet's are those of its rows, which the total printed in the paper does not fit.
    paper = [18.37, 29.91, 17.96, 26.95, 25.30, 33.69, 16.02, 16.74, 9.06, 17.52, 25.15, 34.44]
    assert totals == pytest.approx(paper, abs=0.02)


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("href", "src")]

    def handle_data(self, data):
        self.text += data


def test_compare_writes_one_page(command, tmp_path):
    path, out = write_set(tmp_path / "set.json", tmp_path / "images", {"blue": MARKUP}), tmp_path / "out"
    printed = command("compare", path, "-m", "sharp", "-m", "lax", "--out", out, "--json")
    sharp, lax = map(json.loads, printed.splitlines())
    assert (sharp["model"], sharp["precision"], sharp["recall"]) == ("sharp", 1, 0.6)
    assert lax["precision"] < 0.1 and lax["seconds"] > 0 and sharp["margins"]["recall"] > 0
    page = Page(out / "report.html")
    assert MARKUP in page.text and "script" not in page.tags
    assert page.links and all(link.startswith("data:image/jpeg") for link in page.links)
    assert all(words in page.text for words in ("cannot tell", "against speed", "Missed.", "no such object"))
    assert "GLIP" not in page.text and "model-labelled" not in page.text
    assert sorted(file.name for file in (out / "predictions").iterdir()) == ["1-sharp.json", "2-lax.json"]


def test_compare_on_the_benchmark_and_on_expressions(command, tmp_path):
    both = "-m", "sharp", "-m", "lax", "--out", tmp_path
    command("compare", write_benchmark(tmp_path / "OVDEval"), *both, "--limit", 2)
    text = Page(tmp_path / "report.html").text
    assert "cannot tell sharp from lax" in text
    assert all(words in text for words in ("proper noun", "GLIP-L", "not OmDet-Turbo", "cannot be compared"))
    command("compare", write_expressions(tmp_path / "refs.json"), *both)
    assert "Nothing matches this" in Page(tmp_path / "report.html").text


def test_a_model_labelled_set_is_said_to_be(command, scenes, tmp_path, caplog):
    command("label", scenes.parent / "images", "red", "-m", "sharp", "--out", tmp_path / "labelled")
    for name, *options in (["eval", "--json"], ["compare", "-m", "sharp", "--out", tmp_path]):
        caplog.clear()
        command(name, tmp_path / "labelled", "-m", "lax", *options)
        assert caplog.text.count("model-labelled, by sharp") == 1
    assert "agreement with that model" in Page(tmp_path / "report.html").text


def test_a_steady_lead_is_called(scenes):
    dataset = read_dataset(scenes)
    dataset = replace(dataset, samples=[*dataset.samples] * 5)
    right = [Found(sample.boxes, [1] * len(sample.boxes), sample.classes) for sample in dataset.samples]
    runs = {"blind": Run([Found.nothing()] * 20, 0), "seeing": Run(right, 0)}
    both = [
        Contender(name, "", None, {"set": Evaluation.of(dataset, run, Protocol())})
        for name, run in runs.items()
    ]
    assert verdict(both).startswith("seeing is best here: it leads blind by 1.000")


def test_compare_checks_every_name_first(command, scenes, tmp_path, calls):
    with pytest.raises(UsageError, match="Did you mean 'lax'"):
        command("compare", scenes, "-m", "sharp", "-m", "laxx", "--out", tmp_path / "out")
    assert not calls
