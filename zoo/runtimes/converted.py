"""The tuned CPU path: stages as OpenVINO graphs, converted once and kept on disk."""

import ctypes
import gc
import sys
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache as once
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np

from zoo import cache
from zoo.checkpoint import Checkpoint
from zoo.notes import note
from zoo.runtimes.base import BuildStages, RunStage, Runtime, to_numpy
from zoo.runtimes.ov import openvino

_TYPE_NAMES = {"float32": "f32", "bfloat16": "bf16", "float16": "f16"}


class OpenVinoRuntime(Runtime):
    name = "openvino"

    def load_stages(self, checkpoint: Checkpoint, build: BuildStages) -> Mapping[str, RunStage]:
        folder = checkpoint.cache_folder
        build = once(build)

        def convert() -> dict[str, Any]:
            from zoo.runtimes.conversion import convert_stages

            stages = build()
            note(f"Preparing {checkpoint.entry.name} for this CPU. This happens once.")
            return convert_stages(stages, folder)

        def whole(manifest: dict[str, Any]) -> bool:
            files = [item for graph in manifest.values() if graph for item in graph["sizes"].items()]
            return all((folder / name).stat().st_size == size for name, size in files)

        # The manifest is written last, so graphs that a killed process left are never used.
        manifest = cache.remembered(folder / "graphs.json", convert, whole)
        if build.cache_info().currsize and all(manifest.values()):
            build.cache_clear()
            release_memory()
        with ThreadPoolExecutor() as pool:
            graphs = {
                name: pool.submit(
                    Graph, folder / graph["file"], "float32" if graph["float32"] else self.precision
                )
                for name, graph in manifest.items()
                if graph
            }
        stages: dict[str, RunStage] = {name: graph.result() for name, graph in graphs.items()}
        for name in manifest.keys() - stages.keys():
            from zoo.runtimes.pytorch import TorchRuntime

            stages[name] = TorchRuntime(self.device, self.precision).load_stage(build()[name])
        return stages


class Graph:
    """One converted stage, ready to run."""

    def __init__(self, path: Path, precision: str) -> None:
        settings = {
            "INFERENCE_PRECISION_HINT": _TYPE_NAMES[precision],
            "PERFORMANCE_HINT": "LATENCY",
            # Pinned threads of two processes would crowd onto the same cores.
            "ENABLE_CPU_PINNING": False,
        }
        self._request = _core().compile_model(path, "CPU", settings).create_infer_request()
        self._lock = Lock()

    def __call__(self, *inputs: Any) -> tuple[np.ndarray, ...]:
        arrays = [value if isinstance(value, np.ndarray) else to_numpy(value) for value in inputs]
        with self._lock:
            return self._request.infer(arrays, share_inputs=True).to_tuple()


def release_memory() -> None:
    """Tracing leaves reference cycles, and glibc keeps what is freed until it is asked for it."""
    gc.collect()
    if sys.platform == "linux":
        with suppress(AttributeError):  # Other C libraries have no such function.
            ctypes.CDLL(None).malloc_trim(0)


def has_bfloat16() -> bool:
    return "BF16" in _core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")


@once
def _core() -> Any:
    return openvino.Core()
