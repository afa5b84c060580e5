"""The tuned CPU path: stages as OpenVINO graphs, converted once and kept on disk."""

import platform
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cache as once
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np

from zoo import cache
from zoo.checkpoint import Checkpoint
from zoo.errors import UsageError, brief
from zoo.files import flush
from zoo.memory import release_memory
from zoo.notes import note
from zoo.runtimes.base import BuildStages, RunStage, Runtime, to_numpy
from zoo.runtimes.ov import openvino

_GRAPHS = "graphs.json"
_TYPE_NAMES = {"float32": "f32", "bfloat16": "bf16", "float16": "f16"}


class OpenVinoRuntime(Runtime):
    name = "openvino"

    def is_prepared(self, checkpoint: Checkpoint) -> bool:
        return (checkpoint.cache_folder / (_int8_graphs() if self.precision == "int8" else _GRAPHS)).exists()

    def load_stages(self, checkpoint: Checkpoint, build: BuildStages) -> Mapping[str, RunStage]:
        folder = checkpoint.cache_folder
        build = once(build)

        def convert() -> dict[str, Any]:
            from zoo.runtimes.conversion import convert_stages

            stages = build()
            note(f"Preparing {checkpoint.entry.name} for this CPU. This happens once.")
            return convert_stages(stages, folder)

        def quantise() -> dict[str, Any]:
            from zoo.runtimes.quantising import quantise_stages

            return quantise_stages(build(), manifest, folder)

        def whole(manifest: dict[str, Any]) -> bool:
            files = [item for graph in manifest.values() if graph for item in graph["sizes"].items()]
            return all((folder / name).stat().st_size == size for name, size in files)

        # The manifest is written last, so graphs that a killed process left are never used.
        manifest = cache.remembered(folder / _GRAPHS, convert, whole)
        precision = self.precision
        if precision == "int8":
            if not (smaller := cache.remembered(folder / _int8_graphs(), quantise, whole)):
                raise UsageError(f"{checkpoint.entry.name} has no int8 form. Leave out --precision.")
            manifest, precision = manifest | smaller, "bfloat16" if has_bfloat16() else "float32"
        if build.cache_info().currsize and all(manifest.values()):
            build.cache_clear()
            release_memory()
        with ThreadPoolExecutor() as pool:
            graphs = {
                name: pool.submit(Graph, folder / graph["file"], "float32" if graph["float32"] else precision)
                for name, graph in manifest.items()
                if graph
            }
        stages: dict[str, RunStage] = {name: graph.result() for name, graph in graphs.items()}
        for name in manifest.keys() - stages.keys():
            from zoo.runtimes.pytorch import TorchRuntime

            stages[name] = TorchRuntime(self.device, precision).load_stage(build()[name])
        return stages


class Graph:
    """One converted stage, ready to run."""

    def __init__(self, source: Any, precision: str) -> None:
        """`source` is a file, or a graph in memory."""
        settings = {
            "INFERENCE_PRECISION_HINT": _TYPE_NAMES[precision],
            "PERFORMANCE_HINT": "LATENCY",
            # Pinned threads of two processes would crowd onto the same cores.
            "ENABLE_CPU_PINNING": False,
        }
        self._request = _core().compile_model(source, "CPU", settings).create_infer_request()
        self._lock = Lock()

    def __call__(self, *inputs: Any) -> tuple[np.ndarray, ...]:
        arrays = [value if isinstance(value, np.ndarray) else to_numpy(value) for value in inputs]
        with self._lock:
            return self._request.infer(arrays, share_inputs=True).to_tuple()


def save_graph(graph: Any, path: Path) -> dict[str, Any]:
    """Write it, and describe its files for a manifest."""
    files = path, path.with_suffix(".bin")
    for file in files:
        file.unlink(missing_ok=True)  # Another process may have the old one mapped.
    try:
        openvino.save_model(graph, path, compress_to_fp16=False)
    except RuntimeError as error:  # A full disk must not be remembered as a stage that cannot convert.
        raise OSError(brief(error)) from error
    for file in files:
        flush(file)
    return {"file": path.name, "sizes": {file.name: file.stat().st_size for file in files}}


def _int8_graphs() -> str:
    from zoo.runtimes.quantising import int8_form

    return f"{int8_form()}.json"


def prefers_int8() -> bool:
    """Without VNNI it works, but was measured to cost accuracy."""
    from zoo.runtimes.quantising import has_vnni

    return has_int8() and has_vnni()


def has_int8() -> bool:
    """It was measured on no other kind of CPU."""
    return platform.machine().lower() in ("x86_64", "amd64")


def has_bfloat16() -> bool:
    return "BF16" in _core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")


@once
def _core() -> Any:
    return openvino.Core()
