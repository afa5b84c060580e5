"""Running `zoo demo`, and calling its API."""

import socket
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from gradio_client import Client, handle_file

from support import environment


@dataclass
class Demo:
    url: str
    process: subprocess.Popen
    temporary: Path
    log: Path
    env: dict

    def client(self, **options):
        return Client(self.url, verbose=False, analytics_enabled=False, **options)

    def files(self):
        return [path for path in self.temporary.glob("zoo-demo-*/**/*") if path.is_file()]


def predict(client, image, queries, model=None):
    return client.predict(image=handle_file(image), queries=queries, model=model, api_name="/predict")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextmanager
def running(folder, *arguments, **env):
    temporary, log = folder / "temporary", folder / "demo.log"
    temporary.mkdir(parents=True)
    command = [sys.executable, "-m", "zoo", "demo", "--port", *map(str, [free_port(), *arguments])]
    settings = {"stdout": subprocess.PIPE, "text": True, "env": environment(TMPDIR=temporary, **env)}
    with (
        log.open("w") as errors,
        subprocess.Popen(command, stderr=errors, **settings) as process,
    ):
        try:
            url = process.stdout.readline().strip()
            assert url.startswith("http://"), log.read_text()
            yield Demo(url, process, temporary, log, env)
        finally:
            process.terminate()
            try:
                process.wait(30)
            finally:
                process.kill()
