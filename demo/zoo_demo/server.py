"""Starting and stopping the demo."""

import os
import secrets
import signal
import socket
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from ipaddress import ip_address
from pathlib import Path

from starlette.middleware import Middleware

from zoo.catalogue import Catalogue
from zoo.checkpoint import Checkpoint
from zoo.errors import UsageError, WeightsError, ZooError, brief
from zoo.notes import note
from zoo.obtaining import is_on_disk, obtain
from zoo.resolving import resolve
from zoo.runtimes.choice import Choice
from zoo_demo import limits
from zoo_demo.files import Files
from zoo_demo.guard import Guard
from zoo_demo.service import Service
from zoo_demo.shelf import Shelf
from zoo_demo.tasks import tasks_of

_SWEEP_SECONDS = 20
# Gradio keeps each session's last inputs and outputs, and by default 10,000 sessions.
_SESSIONS = 200


def serve(
    model: str | None,
    weights: Path | None,
    choice: Choice,
    *,
    raw: bool,
    host: str,
    port: int | None,
    password: str | None,
    memory_gb: float,
) -> None:
    """Run until interrupted. The page's address goes to stdout once it answers."""
    is_local = _check_address(host, port)
    catalogue = Catalogue()
    for complaint in catalogue.complaints:
        note(complaint)
    shelf = Shelf(catalogue, _first_model(catalogue, model, weights), choice, memory_gb * 1e9)
    if not (is_local or password):
        note(f"Anyone who can reach {host} can use this demo. --password limits that.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the uploads are deleted then too.
    with suppress(KeyboardInterrupt), tempfile.TemporaryDirectory(prefix="zoo-demo-") as folder:
        service = Service(shelf, Files(Path(folder)), raw=raw, own_weights=weights is not None)
        with _listening(service, host, port, password) as url:
            shelf.fetch(shelf.first.entry)
            print(url, flush=True)
            note("The demo is running. Ctrl+C stops it.")
            while True:
                time.sleep(_SWEEP_SECONDS)
                service.sweep()


def _check_address(host: str, port: int | None) -> bool:
    """Fail before anything is downloaded. Gives whether only this machine can reach the address."""
    try:
        family, *_, address = socket.getaddrinfo(host.strip("[]"), port or 0, type=socket.SOCK_STREAM)[0]
        with socket.create_server(address[:2], family=family) as server:
            return ip_address(server.getsockname()[0]).is_loopback
    except (OSError, ValueError) as error:
        cause = brief(error).partition(" (while")[0]
        raise ZooError(f"Cannot listen on {host}{f', port {port}' if port else ''}: {cause}.") from error


def _first_model(catalogue: Catalogue, model: str | None, weights: Path | None) -> Checkpoint:
    """The model asked for, or a default, or failing those any that is on disk."""
    try:
        checkpoint = resolve(catalogue, model, weights)
    except WeightsError as error:
        at_hand = [entry for entry in catalogue.entries.values() if tasks_of(entry) and is_on_disk(entry)]
        if model is not None or not at_hand:
            raise
        note(f"Opening on {at_hand[0].name}, which is on disk. {error}")
        return obtain(at_hand[0])
    if not tasks_of(checkpoint.entry):
        raise UsageError(f"{checkpoint.entry.name} finds nothing by itself, so the demo cannot open on it.")
    return checkpoint


@contextmanager
def _listening(service: Service, host: str, port: int | None, password: str | None) -> Iterator[str]:
    # Gradio reads some of these as it is imported.
    os.environ.update(GRADIO_TEMP_DIR=str(service.files.folder), GRADIO_ANALYTICS_ENABLED="False")
    from zoo_demo.page import appearance, build

    def admits(_user: str, typed: str) -> bool:
        return secrets.compare_digest(typed.encode(), str(password).encode())

    page = build(service)
    try:
        with _without_proxy():
            _, url, _ = page.launch(
                server_name=f"[{host.strip('[]')}]" if ":" in host else host,
                server_port=port,
                auth=admits if password else None,
                auth_message="Type any user name, and the demo's password.",
                app_kwargs={"middleware": [Middleware(Guard, files=service.files)]},
                max_file_size=limits.UPLOAD_BYTES,
                state_session_capacity=_SESSIONS,
                prevent_thread_lock=True,
                quiet=True,
                # Each of these could otherwise be turned on by a variable in the environment.
                share=False,
                ssr_mode=False,
                mcp_server=False,
                run_history=False,
                enable_monitoring=False,
                num_workers=0,
                **appearance(),
            )
    except OSError as error:
        raise ZooError(f"Cannot start the demo: {brief(error)}.") from error
    try:
        yield url
    finally:
        page.close(verbose=False)


@contextmanager
def _without_proxy() -> Iterator[None]:
    """Gradio calls its own address as it starts, and would send that to a proxy. Downloads still need one."""
    before = os.environ.get("no_proxy")  # In lower case it overrides NO_PROXY.
    os.environ.update(no_proxy="*")
    try:
        yield
    finally:
        os.environ.pop("no_proxy")
        if before is not None:
            os.environ.update(no_proxy=before)
