"""Turning PyTorch stages into OpenVINO graphs, each checked against its source."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from zoo.errors import brief
from zoo.memory import release_memory
from zoo.notes import note
from zoo.runtimes.base import Stage, to_numpy
from zoo.runtimes.converted import Graph, save_graph
from zoo.runtimes.ov import openvino

_KEEP_FLOAT32 = "precise_0"  # OpenVINO 2027 drops this mark, hence the cap in pyproject.toml.
_KEEP_OPEN = "DisableConstantFolding_0"
_MATRIX_PRODUCTS = {"MatMul", "Convolution", "GroupConvolution", "ScaledDotProductAttention"}


def convert_stages(stages: Mapping[str, Stage], folder: Path) -> dict[str, Any]:
    """Write each stage's graph and describe it. A stage that does not convert is described as None."""
    manifest: dict[str, Any] = {}
    for number, (name, stage) in enumerate(stages.items()):
        try:
            manifest[name] = _convert(stage, folder / f"stage{number}.xml") | {"float32": stage.float32}
        except (OSError, MemoryError):
            raise
        except Exception as error:
            note(f"Stage {name!r} did not convert ({brief(error)}), so it runs in PyTorch.")
            manifest[name] = None
    return manifest


def _convert(stage: Stage, path: Path) -> dict[str, Any]:
    module = stage.module.eval().requires_grad_(False)
    first, last = tuple(stage.examples[0]), stage.examples[-1]
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        traced = torch.jit.trace(module, first, check_trace=False)
        graph = openvino.convert_model(traced, example_input=first, input=_input_shapes(stage))
        _fold_constants(graph)
        _keep_coordinates_exact(graph)
        expected = module(*last)
    saved = save_graph(graph, path)
    del traced, graph
    release_memory()
    actual = Graph(path, "float32")(*(tensor.numpy() for tensor in last))
    if not all(_agree(to_numpy(a), to_numpy(b)) for a, b in zip(actual, expected, strict=True)):
        raise ValueError("the graph's results differ from PyTorch's")
    return saved


def _input_shapes(stage: Stage) -> list[Any]:
    shapes = []
    for versions in zip(*stage.examples, strict=True):
        axes = zip(*(tensor.shape for tensor in versions), strict=True)
        shapes.append(openvino.PartialShape([sizes[0] if len(set(sizes)) == 1 else -1 for sizes in axes]))
    return shapes


def _agree(actual: np.ndarray, expected: np.ndarray) -> bool:
    if actual.shape != expected.shape:
        return False
    # Not all of them: rounding may swap near-equal rows in a top-k selection.
    return bool(np.isclose(actual, expected, rtol=1e-3, atol=1e-3 * np.abs(expected).mean()).mean() > 0.95)


def _fold_constants(graph: Any) -> None:
    """Or every process would, as it loads the graph. Resizing a position embedding can take many seconds."""
    for node in graph.get_ops():
        # The converter keeps even fixed shapes open, for those who would resize the graph.
        if node.get_type_name() == "ShapeOf" and _KEEP_OPEN in node.get_rt_info():
            del node.get_rt_info()[_KEEP_OPEN]
    passes = openvino.passes.Manager()
    passes.register_pass(openvino.passes.ConstantFolding())
    passes.run_passes(graph)


def _keep_coordinates_exact(graph: Any) -> None:
    """Mark for float32 all that lies between a matrix product and an output or a sampling position.

    In bfloat16 a coordinate above 0.5 moves in steps of 1/256, which is 16 pixels of a phone photo.
    """
    pending = list(graph.get_results())
    for node in graph.get_ops():
        if node.get_type_name() == "GridSample":
            pending.append(node.input_value(1).get_node())
            node.get_rt_info()[_KEEP_FLOAT32] = ""
    seen = set()
    while pending:
        node = pending.pop()
        kind = node.get_type_name()
        if node.get_name() in seen or kind in _MATRIX_PRODUCTS or kind == "ShapeOf":
            continue
        seen.add(node.get_name())
        node.get_rt_info()[_KEEP_FLOAT32] = ""
        pending += [value.get_node() for value in node.input_values()]
