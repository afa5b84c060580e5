"""`zoo demo` as a process: its API, and what it refuses."""

import json
import os
import signal
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from select import select
from threading import Barrier
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import psutil
import pytest
from gradio_client import handle_file
from gradio_client.exceptions import AppError
from PIL import Image

import toys
from demo_support import free_port, predict, running
from support import assert_one_line_error, cli, hub_of, imported_by, serving
from toys import install_toys, toy_weights
from zoo_demo import limits

COLOURS = ["red", "lime", "blue", "yellow", "black", "fuchsia", "aqua", "gray"]


@pytest.fixture(scope="module")
def outside():
    """Stands for every other host. It accepts nothing, so any attempt to connect stays in its backlog."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield f"http://127.0.0.1:{server.getsockname()[1]}", lambda: bool(select([server], [], [], 0)[0])


@pytest.fixture(scope="module")
def demo(tmp_path_factory, outside):
    """Its environment asks Gradio for analytics and another address, and sends its traffic to `outside`."""
    folder = tmp_path_factory.mktemp("demo")
    proxies = dict.fromkeys(("http_proxy", "https_proxy", "all_proxy"), outside[0])
    proxies |= {"no_proxy": "127.0.0.1,localhost"}
    env = proxies | {name.upper(): value for name, value in proxies.items()} | install_toys(folder / "site")
    env |= {"GRADIO_ANALYTICS_ENABLED": "True", "GRADIO_SERVER_NAME": "127.0.0.2"}
    with running(folder, "-m", "colours", **env) as demo:
        yield demo


@pytest.fixture(scope="module")
def client(demo):
    return demo.client()


@pytest.fixture
def red(tmp_path):
    toys.painted(red=(1, 2)).save(tmp_path / "red.png")
    return tmp_path / "red.png"


def status(url, body=None):
    request = Request(url, body and json.dumps(body).encode(), {"Content-Type": "application/json"})
    try:
        with urlopen(request) as response:
            return response.status
    except HTTPError as error:
        return error.code


def test_help_does_not_import_gradio():
    assert not {"gradio", "zoo_demo"} & imported_by("demo", "--help")


def test_without_gradio_there_is_one_line(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules.update(gradio=None, starlette=None)")
    path = os.pathsep.join([str(tmp_path), *sys.path])
    assert_one_line_error(cli("demo", PYTHONPATH=path), 1, "pip install gradio")


def test_predict_gives_the_record_and_is_the_only_endpoint(client, red):
    expected = {
        "image": "red.png",
        "width": 400,
        "height": 200,
        "model": "colours",
        "detections": [{"label": "red", "score": 1, "box": [100, 100, 200, 150]}],
    }
    assert predict(client, red, ["red"], "colours") == expected
    assert client.predict(handle_file(red), ["red"], api_name="/predict") == expected
    assert predict(client, red, [], "primaries") == expected | {"model": "primaries"}
    assert list(client.view_api(return_format="dict")["named_endpoints"]) == ["/predict"]


def test_eight_clients_at_once_each_get_their_own_answer(demo, tmp_path):
    together = Barrier(len(COLOURS), timeout=120)

    def visit(number):
        client, colour, y = demo.client(), COLOURS[number], number // 2
        for x in range(4):
            path = tmp_path / colour / "photo.png"  # The same name for everyone.
            path.parent.mkdir(exist_ok=True)
            toys.painted(**{colour: (x, y)}).save(path)
            together.wait()
            box = [100 * x, 50 * y, 100 * x + 100, 50 * y + 50]
            assert predict(client, path, [colour])["detections"] == [
                {"label": colour, "score": 1, "box": box}
            ]

    with ThreadPoolExecutor(len(COLOURS)) as pool:
        list(pool.map(visit, range(len(COLOURS))))


def test_it_listens_on_loopback_and_calls_nobody(demo, client, red, outside):
    predict(client, red, ["red"])
    _, was_called = outside
    sockets = psutil.Process(demo.process.pid).net_connections()
    assert [one.laddr.ip for one in sockets if one.status == "LISTEN"] == ["127.0.0.1"]
    assert client.config["analytics_enabled"] is False
    assert not was_called()


def test_only_catalogue_names_are_models(client, red, tmp_path):
    for model in (str(toy_weights(tmp_path / "model")), "example/colours", "colors", ["colours"]):
        with pytest.raises(AppError, match="This demo has no model"):
            predict(client, red, ["red"], model)


def test_no_path_is_read_and_no_url_is_fetched(demo, client, red, outside):
    elsewhere, was_called = outside
    url, api = f"{elsewhere}/red.png", f"{demo.url}gradio_api/"
    with pytest.raises(Exception, match="must be uploaded"):
        predict(client, url, ["red"])
    for text in (url, str(red)):
        with pytest.raises(AppError, match="must be uploaded"):
            client.predict(text, ["red"], api_name="/predict")

    predict(client, red, ["red"])
    upload = next(path for path in demo.files() if path.name == "red.png")
    beside = demo.temporary / "beside.png"
    beside.write_bytes(red.read_bytes())
    assert status(f"{api}file={upload}") == 200
    for path in (url, str(red), f"{upload.parent}/../../beside.png"):
        file = {"path": path, "meta": {"_type": "gradio.FileData"}}
        for data in ([file, ["red"], None], [None, [file], None], [{"path": path}, ["red"], None]):
            assert status(f"{api}call/predict", {"data": data}) == 422
        for route in ("file=", "file/", "proxy="):
            assert status(f"{api}{route}{path}") == 403
    assert status(f"{api}file={upload.parents[1]}") == status(f"{api}file={upload.parent}") == 403
    assert not was_called()


def test_limits_are_refused_with_their_numbers(demo, client, red, tmp_path):
    queries = [f"thing {number}" for number in range(limits.QUERIES + 1)]
    assert predict(client, red, queries[1:])["model"] == "colours"
    Image.new("1", (8100, 8000)).save(tmp_path / "wide.png")
    (tmp_path / "text.png").write_text("words")
    for image, asked, message in [
        (red, queries, "101 queries, and the limit is 100"),
        (red, ["a" * 501], "501 characters, and the limit is 500"),
        (red, 3, "list of strings"),
        (red, [3], "A query is a string"),
        (tmp_path / "wide.png", ["red"], "64.8 megapixels, and the limit is 64"),
        (tmp_path / "text.png", ["red"], "Cannot read the image"),
    ]:
        with pytest.raises(AppError, match=message):
            predict(client, image, asked)
    assert "Traceback" not in demo.log.read_text()


@pytest.mark.parametrize("route, sent, limit", [("upload", 0, b"30 MB"), ("queue/join", 2**20 + 1, b"1 MB")])
def test_a_large_request_is_refused_before_it_has_arrived(demo, route, sent, limit):
    headers = {"Content-Length": str(2 * limits.UPLOAD_BYTES)}
    with pytest.raises(HTTPError) as refusal:
        urlopen(Request(f"{demo.url}gradio_api/{route}", bytes(sent), headers))
    assert refusal.value.code == 413 and limit in refusal.value.read()


def test_a_password_a_default_that_fails_and_cleaning_up(tmp_path, red, config):
    env = install_toys(tmp_path / "site", '[models.far]\nfamily = "colours"\nrepo = "example/far"\n')
    config('default = ["far"]')
    with (
        serving(hub_of({"example/far": 403})) as (hub, _),
        running(tmp_path, ZOO_DEMO_PASSWORD="sésame", HF_ENDPOINT=hub, HF_HUB_CACHE=tmp_path, **env) as demo,
    ):
        assert status(f"{demo.url}gradio_api/call/predict", {"data": [None, [], None]}) == 401
        for auth in (None, ("me", "wrong")):
            with pytest.raises(ValueError, match=r"credentials|Could not login"):
                demo.client(auth=auth)
        assert predict(demo.client(auth=("me", "sésame")), red, ["red"])["model"] == "colours"
        assert "red.png" in [path.name for path in demo.files()]
        demo.process.send_signal(signal.SIGTERM)
        assert demo.process.wait(60) == 0
        assert demo.files() == []


def test_wrong_options_get_one_line(demo):
    port = demo.url.rstrip("/").rpartition(":")[2]
    assert_one_line_error(cli("demo", "--port", port), 1, "Cannot listen", port)
    assert_one_line_error(cli("demo", "--port", free_port(), "-m", "owlvit-b3"), 2, "owlvit-b32")
    assert_one_line_error(cli("demo", "--memory", "0"), 2, "--memory")
    assert_one_line_error(cli("demo", "--password", ""), 2, "empty")
