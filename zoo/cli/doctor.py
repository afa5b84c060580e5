"""`zoo doctor`."""

import platform
import shutil
from importlib.metadata import PackageNotFoundError, version
from importlib.util import find_spec
from os import cpu_count
from typing import TYPE_CHECKING, Annotated

import typer

from zoo.cli.terminal import print_error, table
from zoo.errors import PluginError, ZooError, brief
from zoo.files import size_of

if TYPE_CHECKING:
    from zoo.registry import Plugin

_PACKAGES = ("ovd-zoo", "torch", "transformers", "timm", "openvino", "huggingface-hub", "pillow", "gradio")


def doctor(
    clear_cache: Annotated[
        bool,
        typer.Option("--clear-cache", help="Delete what the zoo prepared. It is made again when needed."),
    ] = False,
    remove: Annotated[
        list[str] | None,
        typer.Option(help="Delete a catalogue model's download.", metavar="MODEL"),
    ] = None,
) -> None:
    """Show versions, devices, plugins and caches. Exits with 1 if a plugin or zoo.toml is broken."""
    from zoo import cache
    from zoo.catalogue import Catalogue
    from zoo.obtaining import download_folder
    from zoo.registry import discover

    if clear_cache or remove:
        _clear(clear_cache, remove or [])
        return
    _section(
        "Versions", [["python", platform.python_version()], *([name, _version(name)] for name in _PACKAGES)]
    )
    _section("Devices", _devices())
    plugins, catalogue = discover(), None
    try:
        catalogue = Catalogue(plugins)
    except ZooError as error:
        print_error(error)
    for plugin in plugins:
        _try_models(plugin)
    _section(
        "Plugins",
        [[p.name, p.package, f"skipped: {p.problem}" if p.problem else "ok"] for p in plugins],
    )
    caches = [["prepared models", _megabytes(cache.size()), cache.root()]]
    if catalogue:
        _section("Settings", [["zoo.toml", catalogue.user_config or "none of your own"]])
        folders = {download_folder(entry): entry for entry in reversed(catalogue.entries.values())}
        for folder, entry in reversed(folders.items()):
            if folder and (size := size_of(folder)):
                caches.append([entry.repo or entry.name, _megabytes(size), folder])
    _section("Caches", caches)
    if catalogue is None or catalogue.complaints:
        raise typer.Exit(1)


def _try_models(plugin: "Plugin") -> None:
    """Listing imports only a plugin's declarations, so a missing dependency would otherwise go unseen."""
    from zoo.checkpoint import import_model

    try:
        for family in plugin.families:
            import_model(family)
    except PluginError as error:
        plugin.set_aside(str(error))


def _clear(prepared: bool, models: list[str]) -> None:
    from zoo import cache, hub
    from zoo.catalogue import Catalogue
    from zoo.obtaining import download_folder

    entries = [Catalogue()[name] for name in models]
    try:
        if prepared:
            size = cache.size()
            cache.clear()
            print(f"Deleted {_megabytes(size)} of prepared models.")
        for entry in entries:
            if (folder := download_folder(entry)) is None:
                kind = "your own folder" if entry.path else "a recipe"
                raise ZooError(f"{entry.name} is {kind}, not a download, so nothing of it is deleted.")
            size = size_of(folder)
            if entry.repo:
                hub.remove(entry.repo)
            elif folder.exists():
                shutil.rmtree(folder)
            print(f"Deleted {_megabytes(size)} of {entry.repo or entry.name}.")
    except OSError as error:
        raise ZooError(f"Cannot delete {error.filename}: {brief(error)}.") from error


def _devices() -> list[list[str]]:
    from zoo.runtimes.choice import cuda_devices

    cpu = f"{platform.machine()}, {cpu_count()} cores"
    if find_spec("openvino"):
        from zoo.runtimes.converted import has_bfloat16

        cpu += ", with bfloat16" if has_bfloat16() else ", without bfloat16"
    rows = [["cpu", cpu]]
    for number in range(cuda_devices()):
        import torch

        gpu = torch.cuda.get_device_properties(number)
        rows.append([f"cuda:{number}", f"{gpu.name}, {_megabytes(gpu.total_memory)}"])
    return rows if len(rows) > 1 else [*rows, ["cuda", "none"]]


def _section(title: str, rows: list) -> None:
    print(f"{title}\n{table(rows, indent='  ')}\n")


def _version(package: str) -> str:
    try:
        return version(package)
    except PackageNotFoundError:
        return "not installed"


def _megabytes(size: int) -> str:
    return f"{size / 1e6:,.0f} MB"
