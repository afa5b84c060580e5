"""`zoo demo`."""

from importlib.util import find_spec
from typing import Annotated

import typer

from zoo.cli import options
from zoo.errors import UsageError, ZooError


def demo(
    host: Annotated[
        str, typer.Option(help="The address to listen on. 0.0.0.0 lets other machines in.", metavar="ADDRESS")
    ] = "127.0.0.1",
    port: Annotated[
        int | None,
        typer.Option(help="By default, the first free one from 7860.", metavar="N", min=1, max=65535),
    ] = None,
    password: Annotated[
        str | None, typer.Option(help="Ask visitors for this.", metavar="TEXT", envvar="ZOO_DEMO_PASSWORD")
    ] = None,
    memory: Annotated[
        float, typer.Option(help="For loaded models. Beyond it, the least recently used go.", metavar="GB")
    ] = 4,
    model: options.Model = None,
    weights: options.Weights = None,
    raw: options.Raw = False,
    device: options.Device = "auto",
    precision: options.Precision = "auto",
    runtime: options.Runtime = "auto",
) -> None:
    """Try and compare detectors in a browser."""
    if not memory > 0:
        raise UsageError(f"--memory is {memory:g}, and must be more than 0.")
    if password == "":
        raise UsageError("The password is empty.")
    if not find_spec("gradio"):
        raise ZooError("The demo needs gradio, which is not installed. Run: pip install gradio")
    from zoo.runtimes.choice import Choice
    from zoo_demo.server import serve

    choice = Choice.of(device, runtime, precision)
    serve(model, weights, choice, raw=raw, host=host, port=port, password=password, memory_gb=memory)
