"""Running a graph's large matrix products in int8, while all else keeps its precision.

Each input channel gets its own range, from a few sample inputs, and its step is folded into the weights. So
the few channels that hold a transformer's outliers do not coarsen the rest.
"""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from zoo import samples
from zoo.runtimes.base import Stage
from zoo.runtimes.converted import Graph, save_graph
from zoo.runtimes.ov import openvino

_ops = openvino.opset13
_LEVELS = 256
_NARROWEST = 256
_HEADROOM = 1.5
_TILE = 256


def quantise_stages(
    stages: Mapping[str, Stage], converted: Mapping[str, Any], folder: Path
) -> dict[str, Any]:
    """Write an int8 graph for each converted stage that allows it, and describe them."""
    manifest = {}
    for name, stage in stages.items():
        if stage.int8 and converted[name]:
            source, inputs = (
                folder / converted[name]["file"],
                [stage.int8(photo)[None] for photo in _photos()],
            )
            manifest[name] = converted[name] | _quantise(
                source, inputs, source.with_stem(f"{source.stem}-int8")
            )
    return manifest


def _photos() -> Iterator[Image.Image]:
    """The sample photos, and of each a sheet with small things, turned things and blank space."""
    for path in samples.QUERIES:
        with Image.open(path) as photo:
            yield photo.convert("RGB")
            tile, sheet = photo.resize((_TILE, _TILE)), Image.new("RGB", (3 * _TILE, 3 * _TILE), "white")
        for place in range(7):
            sheet.paste(tile.rotate(90 * place), (place % 3 * _TILE, place // 3 * _TILE))
        yield sheet


def _quantise(source: Path, inputs: Sequence[np.ndarray], target: Path) -> dict[str, Any]:
    graph = openvino.Core().read_model(source)
    users: dict[str, list[Any]] = {}
    # What follows the last normalisation is a head, whose rounding would go straight into the boxes.
    nodes = graph.get_ordered_ops()
    last = max((place for place, node in enumerate(nodes) if node.get_type_name() == "MVN"), default=0)
    for node in filter(_is_large_linear, nodes[:last]):
        users.setdefault(node.input_value(0).get_node().get_name(), []).append(node)
    watched = [nodes[0].input_value(0) for nodes in users.values()]
    probe = Graph(openvino.Model(watched, graph.get_parameters()), "float32")
    seen = [[_summary(values) for values in probe(pixels)] for pixels in inputs]
    del probe
    for nodes, *summaries in zip(users.values(), *seen, strict=True):
        lows, highs, means = np.stack(summaries, axis=1)
        _rewrite(nodes, *_grid(lows.min(axis=0), highs.max(axis=0)), means.mean(axis=0))
    return save_graph(graph, target)


def is_exact() -> bool:
    """Without VNNI, a CPU adds pairs of int8 products in 16 bits, and large ones overflow."""
    pixels = _ops.parameter([1, 2, _NARROWEST], np.float32)
    ones = np.ones(_NARROWEST, np.float32)
    product = _ops.matmul(pixels, _ops.constant(np.ones((_NARROWEST, _NARROWEST), np.float32)), False, True)
    graph = openvino.Model([_ops.add(product, _row(0 * ones))], [pixels])
    _rewrite([product], ones, 0 * ones, 0 * ones)
    (result,) = Graph(graph, "float32")(np.full((1, 2, _NARROWEST), 255, np.float32))
    return bool(np.allclose(result, 255 * _NARROWEST))


def _is_large_linear(node: Any) -> bool:
    """A product with constant (outputs, inputs) weights, to which a constant bias is added."""
    if node.get_type_name() != "MatMul" or not node.get_attributes()["transpose_b"]:
        return False
    weights, targets = node.input_value(1).get_node(), list(node.output(0).get_target_inputs())
    if weights.get_type_name() != "Constant" or len(targets) != 1 or len(node.output(0).partial_shape) != 3:
        return False
    adder = targets[0].get_node()
    has_bias = adder.get_type_name() == "Add" and _bias(targets[0]).get_node().get_type_name() == "Constant"
    return has_bias and min(weights.shape) >= _NARROWEST


def _bias(target: Any) -> Any:
    return target.get_node().input_value(1 - target.get_index())


def _summary(values: np.ndarray) -> np.ndarray:
    rows = values.reshape(-1, values.shape[-1])
    return np.stack([rows.min(axis=0).clip(max=0), rows.max(axis=0).clip(min=0), rows.mean(axis=0)])


def _grid(low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each channel's step, and the level that stands for zero."""
    span = np.maximum(high - low, 1e-3)
    # After an activation, a channel that the samples left quiet may fire as hard as any on another image.
    one_sided = np.median(-low / span) < 0.3
    span = np.maximum(span, np.quantile(span, 0.99 if one_sided else 0.75)) * _HEADROOM
    step = span / (_LEVELS - 1)
    below = -low.min() if one_sided else (span - high - low) / 2
    return step, np.round(below / step).clip(0, _LEVELS - 1)


def _rewrite(nodes: Sequence[Any], step: np.ndarray, zero: np.ndarray, mean: np.ndarray) -> None:
    bounds = -zero * step, (_LEVELS - 1 - zero) * step, 0, _LEVELS - 1
    levels = _ops.fake_quantize(nodes[0].input_value(0), *map(_row, bounds), _LEVELS)
    for node in nodes:
        weights = node.input_value(1).get_node().data
        scales = np.maximum(np.abs(weights * step).max(axis=1, keepdims=True) / 127, 1e-30).astype(np.float32)
        rounded = np.round(weights * step / scales).astype(np.int8)
        restored = _ops.multiply(_ops.convert(_ops.constant(rounded), np.float32), _ops.constant(scales))
        # The bias takes up the zero level, and what rounding the weights does to a typical input.
        shift = weights @ mean - (rounded * scales) @ (mean / step + zero)
        (target,) = node.output(0).get_target_inputs()
        bias = _row(_bias(target).get_node().data.ravel() + shift)
        target.get_node().input(1 - target.get_index()).replace_source_output(bias.output(0))
        target.replace_source_output(_ops.matmul(levels, restored, False, True).output(0))


def _row(values: np.ndarray | float) -> Any:
    return _ops.constant(np.asarray(values, np.float32).reshape(1, 1, -1))
