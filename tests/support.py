"""Helpers for the tests."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np

from zoo.boxes import iou

ROOT = Path(__file__).parents[1]
SHARED = Path(os.environ["ZOO_SHARED"]).absolute() if os.environ.get("ZOO_SHARED") else None
OWL_REPO = "google/owlvit-base-patch32"
GIRAFFE = "data/coco_val/images/000000485895.jpg"
GIRAFFE_BOX = [387, 128, 479, 295]
STANDINS = ["omdet", "owlv2", "grounding-dino", "mm-grounding-dino"]


def environment(**changes):
    return {**os.environ, **{name: str(value) for name, value in changes.items()}}


def cli(*arguments, cwd=None, python=(), **env):
    command = [sys.executable, *python, "-m", "zoo", *map(str, arguments)]
    return subprocess.run(
        command, capture_output=True, text=True, cwd=cwd, env=environment(**env), timeout=600
    )


def records(result):
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def assert_one_line_error(result, code, *words):
    lines = result.stderr.splitlines()
    assert (result.returncode, len(lines), result.stdout) == (code, 1, ""), result.stderr
    assert all(word in lines[0] for word in words), lines[0]


def imported_by(*arguments, **env):
    """The top-level packages that a command imports."""
    result = cli(*arguments, python=["-X", "importtime"], **env)
    assert result.returncode == 0, result.stderr[-500:]
    lines = [line for line in result.stderr.splitlines() if line.startswith("import time:")]
    return {line.split("|")[-1].strip().split(".")[0] for line in lines}


def overlap(box, other):
    return iou(np.array([box], float), np.array([other], float)).item()


@contextmanager
def serving(respond):
    """A server on loopback. respond(path) gives a status, headers and a body. Yields its URL and requests."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append((self.path, dict(self.headers)))
            sent = [self.rfile.read(int(self.headers["Content-Length"]))] if self.command == "POST" else []
            status, headers, body = respond(self.path, *sent)
            self.send_response(status)
            for name, value in {"Content-Length": len(body), **headers}.items():
                self.send_header(name, str(value))
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(body)

        do_HEAD = do_POST = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.02}, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", requests
        finally:
            server.shutdown()


def hub_of(repos):
    """A Hub for `serving`. Each repo id maps to a folder, an HTTP status, or "gated"."""
    commit = "0123456789" * 4

    def respond(path):
        parts = path.split("?")[0].strip("/").split("/")
        is_api = parts[0] == "api"
        repo = "/".join(parts[2:4] if is_api else parts[:2])
        content = repos.get(repo, 404)
        if content == "gated":
            return 401, {"X-Error-Code": "GatedRepo"}, b""
        if isinstance(content, int):
            return content, {}, b""
        if is_api:
            siblings = [{"rfilename": file.name} for file in content.iterdir()]
            return 200, {}, json.dumps({"id": repo, "sha": commit, "siblings": siblings}).encode()
        body = (content / parts[-1]).read_bytes()
        return 200, {"X-Repo-Commit": commit, "ETag": f'"{hashlib.sha256(body).hexdigest()}"'}, body

    return respond
