import json
import shutil

import pytest
import torch
from PIL import Image

import zoo
from support import assert_one_line_error, cli, imported_by, records, serving
from test_images import png
from zoo import samples
from zoo.cli.arguments import find_inputs, split_arguments
from zoo.cli.saving import destinations
from zoo.query.reading import read_query_file

OWL = ("-m", "owlvit-b32")


@pytest.fixture
def photos(tmp_path):
    for name in ("photos/a/one.jpg", "photos/b/one.jpg", "photos/café two.JPG"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(samples.COFFEE, tmp_path / name)
    return tmp_path / "photos"


def test_a_table_and_a_picture(owl, tmp_path):
    result = cli("predict", samples.COFFEE, "cup", "spoon", "--save", tmp_path / "new/out.png", *OWL)
    heading, columns, *rows = result.stdout.splitlines()
    assert (result.returncode, result.stderr) == (0, "")
    assert heading == f"{samples.COFFEE} (600 x 400): 2 found by owlvit-b32"
    assert columns.split() == ["label", "score", "x0", "y0", "x1", "y1"]
    assert sorted(row.split()[0] for row in rows) == ["cup", "spoon"]
    assert Image.open(tmp_path / "new/out.png").size == (600, 400)


def test_json_equals_the_python_interface(owl, tmp_path):
    (tmp_path / "queries.txt").write_bytes(b"\xef\xbb\xbf spoon \r\n\r\ncup\r\nspoon\r\n")
    with serving(lambda _: (200, {}, samples.ASTRONAUT.read_bytes())) as (url, _):
        arguments = samples.COFFEE, "flag", f"{url}/photo", "--queries", tmp_path / "queries.txt"
        printed = records(cli("predict", *arguments, "--json", "--top", 3, "--threshold", 0.01, *OWL))
        # A detector of its own, since a phrase's last digit depends on the batch that first encoded it.
        expected = zoo.load(owl.name).predict_many(
            [samples.COFFEE, f"{url}/photo"], ["flag", "spoon", "cup"], top=3, threshold=0.01
        )
        assert printed == [found.to_dict() for found in expected]


def test_the_picture_of_a_very_long_url_replaces_the_earlier_one(owl, tmp_path):
    with serving(lambda _: (200, {}, samples.COFFEE.read_bytes())) as (url, _):
        found = owl.predict(f"{url}/photo?signature={'a' * 5000}", "cup")
    (tmp_path / "out.jpg").touch()
    found.save(tmp_path / "out.jpg")
    assert Image.open(tmp_path / "out.jpg").size == (600, 400)


def test_finding_nothing_is_a_success(owl):
    result = cli("predict", samples.COFFEE, "excavator", *OWL)
    assert result.returncode == 0 and "nothing found" in result.stdout


def test_a_bad_file_does_not_stop_a_folder(owl, photos, tmp_path):
    (photos / "a/bad.png").write_text("junk")
    result = cli("predict", photos, "cup", "--json", "--save", tmp_path / "out", *OWL)
    assert result.returncode == 1 and len(result.stdout.splitlines()) == 3
    assert len(result.stderr.splitlines()) == 1 and "bad.png" in result.stderr
    saved = {path.relative_to(tmp_path / "out").as_posix() for path in (tmp_path / "out").rglob("*.*")}
    assert saved == {"a/one.jpg", "b/one.jpg", "café two.JPG"}


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        (["missing.jpg", "cup"], 1, ["missing.jpg", "no such file"]),
        (["corrupt.jpg", "cup", *OWL], 1, ["corrupt.jpg", "not an image"]),
        (["huge.png", "cup", *OWL], 1, ["300 megapixels"]),
        (["empty", "cup"], 1, ["no images"]),
        (["good.jpg", "cup", "-m", "owlvit-b23"], 2, ["Did you mean 'owlvit-b32'"]),
        (["good.jpg", "cup", "--device", "gpu"], 2, ["device 'gpu'"]),
        (["good.jpg", "cup", "--precision", "float8"], 2, ["precision 'float8'"]),
        (["good.jpg", "cup", "--weights", "good.jpg"], 2, ["--model"]),
        (["good.jpg", "cup", "--weights", "gone.pth", *OWL], 1, ["gone.pth"]),
        (["good.jpg", "cup", "--threshold", "50", *OWL], 2, ["from 0 to 1"]),
        (["good.jpg", "cup", "--no-tile", "--tile-size", "300", "-m", "unknown"], 2, ["--no-tile"]),
        (["good.jpg", "--queries", "gone.txt"], 1, ["gone.txt"]),
        (["good.jpg", ""], 2, ["no words"]),
        (["good.jpg"], 2, ["at least one query"]),
        (["good.jpg", "长颈鹿", *OWL], 2, ["reads English"]),
        (["good.jpg", "cup", "--save", "./good.jpg"], 2, ["overwrite the source"]),
        (["good.jpg", "cup", "--save", "."], 2, ["overwrite the source"]),
        (["--save", "good.jpg", "corrupt.jpg", "cup"], 2, ["good.jpg", "did not draw"]),
        (["good.jpg", "cup", "--save", "out.json"], 2, ["writes pictures"]),
        (["good.jpg", "huge.png", "cup", "--save", "out.jpg"], 2, ["needs a folder"]),
    ],
)
def test_bad_input_gets_one_line(owl, tmp_path, arguments, code, words):
    shutil.copy(samples.COFFEE, tmp_path / "good.jpg")
    (tmp_path / "corrupt.jpg").write_text("junk")
    (tmp_path / "huge.png").write_bytes(png(20_000, 20_000, 8, 2))
    (tmp_path / "empty").mkdir()
    assert_one_line_error(cli("predict", *arguments, cwd=tmp_path), code, *words)
    assert (tmp_path / "good.jpg").read_bytes() == samples.COFFEE.read_bytes()


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has a GPU")
def test_cuda_without_a_gpu():
    assert_one_line_error(cli("predict", samples.COFFEE, "cup", "--device", "cuda"), 1, "no CUDA GPU")


def test_a_bad_zoo_toml_in_the_working_directory(tmp_path):
    (tmp_path / "zoo.toml").write_text("[models.owlvit-b32]\nthreshold = \n")
    assert_one_line_error(cli("list", cwd=tmp_path), 1, "zoo.toml", "line 2")


def test_sources_are_told_from_queries(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "cat").mkdir()
    long = "word " * 100
    arguments = [
        "cat",
        "cat",
        "cat/",
        "b.PNG",
        "and/or",
        "https://example.org/x",
        "v.mp4",
        "St. Bernard",
        long,
    ]
    sources, queries = split_arguments(arguments)
    assert sources == ["cat", "cat/", "b.PNG", "https://example.org/x", "v.mp4"]
    assert queries == ["cat", "and/or", "St. Bernard", long]
    assert "Write cat/" in caplog.text


@pytest.mark.parametrize(("argument", "hint"), [("gone/", "no such folder"), ("q.txt", "--queries q.txt")])
def test_a_query_that_looks_like_a_path_gets_a_note(tmp_path, monkeypatch, caplog, argument, hint):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "q.txt").touch()
    assert split_arguments(["a.jpg", argument]) == (["a.jpg"], [argument]) and hint in caplog.text


def test_saving_inside_the_source_folder_can_be_repeated(owl, photos):
    for suffix in ("png", "webp"):
        Image.open(samples.COFFEE).save(photos / f"three.{suffix}")
    first, second = (
        records(cli("predict", photos, "cup", "--json", "--save", photos / "out", *OWL)) for _ in "12"
    )
    assert first == second and len(first) == 5


def test_saved_pictures_keep_apart_and_inside_their_folder(photos, tmp_path):
    (photos / "scan.tif").touch()
    sources = [
        photos / "a/one.jpg",
        photos / "b/one.jpg",
        photos / "scan.tif",
        "http://127.0.0.1/..%2F..%2F..",
    ]
    paths = destinations(find_inputs(list(map(str, sources)), pytest.fail), str(tmp_path / "out"))
    names = ["one.jpg", "one-2.jpg", "scan.tif.jpg", "image.jpg"]
    assert list(paths.values()) == [tmp_path / "out" / name for name in names]


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_a_query_file_in_another_encoding_is_refused(tmp_path, encoding):
    (tmp_path / "q.txt").write_text("café\ndog", encoding=encoding)
    with pytest.raises(zoo.ZooError, match="UTF-8"):
        read_query_file(tmp_path / "q.txt")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("q.csv", 'cup,\r\n,\r\n"spoon, metal",\r\n"""no parking"" sign",\r\n'),
        ("q.csv", 'sep=;\ncup;\n""\n"spoon, metal"\n"""no parking"" sign"'),
        ("q.txt", 'cup\t\r\n\t\r\n"spoon, metal"\t\r\n"""no parking"" sign"\t\r\n'),
        ("q.txt", 'cup\nspoon, metal\n"no parking" sign\n'),
    ],
)
def test_a_spreadsheets_column_reads_as_a_typed_file(tmp_path, name, content):
    (tmp_path / name).write_bytes(content.encode("utf-8-sig"))
    assert read_query_file(tmp_path / name) == ["cup", "spoon, metal", '"no parking" sign']


def test_a_query_file_of_several_columns_is_refused(tmp_path):
    (tmp_path / "q.csv").write_text("cup\nspoon,3\n")
    with pytest.raises(zoo.QueryError, match=r"Row 2 .* 2 columns"):
        read_query_file(tmp_path / "q.csv")


def test_totals_and_crops(owl, photos, tmp_path):
    command = "predict", photos, "cup", "--threshold", 0, "--top", 1, "--crops", tmp_path / "cups", *OWL
    assert cli(*command).stdout.endswith("3 found in 3 images\n  cup  3\n")
    crops = {path.relative_to(tmp_path / "cups").as_posix(): path for path in tmp_path.glob("cups/**/*.jpg")}
    assert crops.keys() == {"a/one/001-cup.jpg", "b/one/001-cup.jpg", "café two/001-cup.jpg"}
    (expected,) = owl.predict(photos / "a/one.jpg", "cup", threshold=0, top=1).crops()
    assert Image.open(crops["a/one/001-cup.jpg"]).size == expected.size
    assert_one_line_error(cli(*command), 2, "not empty")


def test_list_and_info(owl):
    (listed,) = records(cli("list", "--json"))
    models = {record["name"]: record for record in listed}
    assert models["owlvit-b32"]["downloaded"] and models["owlvit-b32"]["verified"] == "run with real weights"
    table = cli("list").stdout
    assert all(name in table for name in models)
    described = cli("info", "owlvit-b32").stdout
    assert all(fact in described for fact in ("google/owlvit-base-patch32", "Apache-2.0", "Scenic", "0.3"))


def test_version():
    assert cli("--version").stdout == f"zoo {zoo.__version__}\n"


def test_shell_completion():
    words = {"COMP_WORDS": "zoo predict a.jpg -m owlv2", "COMP_CWORD": 4, "_ZOO_COMPLETE": "complete_bash"}
    assert cli(**words).stdout.split() == ["owlv2-b16", "owlv2-l14"]


@pytest.mark.parametrize("arguments", [["--help"], ["list"], ["info", "owlvit-b32"]])
def test_light_commands_import_nothing_heavy(arguments):
    assert not imported_by(*arguments) & {"torch", "gradio", "transformers", "openvino", "numpy"}


@pytest.mark.parametrize("kind", ["owlvit", "omdet", "grounding-dino"])
def test_a_prepared_model_needs_neither_torch_nor_transformers(detectors, kind):
    model = detectors(kind).name
    imported = imported_by("predict", samples.COFFEE, "cup", "-m", model, "--device", "cpu")
    assert "openvino" in imported and not imported & {"torch", "transformers", "gradio"}


def test_doctor(tmp_path):
    (tmp_path / "prepared-models/key").mkdir(parents=True)
    (tmp_path / "prepared-models/key/stage0.bin").write_bytes(bytes(3_000_000))
    (tmp_path / "mine.json").write_text("[1]")
    report = cli("doctor", ZOO_CACHE=tmp_path)
    assert report.returncode == 0
    assert all(fact in report.stdout for fact in (torch.__version__.split("+")[0], "cpu", "omdet", "3 MB"))
    assert "3 MB" in cli("doctor", "--clear-cache", ZOO_CACHE=tmp_path).stdout
    assert [json.loads(path.read_text()) for path in tmp_path.iterdir()] == [[1]]
