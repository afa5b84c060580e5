"""Running a graph's large matrix products in int8, while all else keeps its precision.

Each input channel gets its own range, from a few sample inputs, and its step is folded into the weights. So
the few channels that hold a transformer's outliers do not coarsen the rest.

A CPU without VNNI gets a graph of its own: it adds neighbouring products in 16 bits, which must not
overflow, and has a quick int8 kernel only for convolutions.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from zoo import samples
from zoo.runtimes.base import Stage
from zoo.runtimes.converted import Graph, has_bfloat16, save_graph
from zoo.runtimes.ov import openvino

_ops = openvino.opset13
_LEVELS = 256
_NARROWEST = 256
_HEADROOM = 1.5
_TILE = 256


def quantise_stages(
    stages: Mapping[str, Stage], converted: Mapping[str, Any], folder: Path
) -> dict[str, Any]:
    """Write this CPU's int8 graph for each converted stage that allows it, and describe them."""
    manifest = {}
    for name, stage in stages.items():
        if stage.int8 and converted[name]:
            inputs = [stage.int8(photo)[None] for photo in _photos()]
            manifest[name] = converted[name] | _quantise(folder / converted[name]["file"], inputs)
    return manifest


def int8_form() -> str:
    """Names this CPU's graphs, since machines may share a cache."""
    return "int8" if has_vnni() else "int8-no-vnni"


def _photos() -> Iterator[Image.Image]:
    """The sample photos, and of each a sheet with small things, turned things and blank space."""
    for path in samples.QUERIES:
        with Image.open(path) as photo:
            yield photo.convert("RGB")
            tile, sheet = photo.resize((_TILE, _TILE)), Image.new("RGB", (3 * _TILE, 3 * _TILE), "white")
        for place in range(7):
            sheet.paste(tile.rotate(90 * place), (place % 3 * _TILE, place // 3 * _TILE))
        yield sheet


def _quantise(source: Path, inputs: Sequence[np.ndarray]) -> dict[str, Any]:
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
        _rewrite(nodes, *_grid(lows.min(axis=0), highs.max(axis=0)), means.mean(axis=0), vnni=has_vnni())
    return save_graph(graph, source.with_stem(f"{source.stem}-{int8_form()}"))


@cache
def has_vnni() -> bool:
    """OpenVINO does not say, so it is tried. Every x86 CPU with bfloat16 has it."""
    return has_bfloat16() or adds_exactly(vnni=True)


def adds_exactly(*, vnni: bool) -> bool:
    """Whether that form of graph gives the right sum of the largest products on this CPU."""
    pixels = _ops.parameter([1, 2, _NARROWEST], np.float32)
    ones = np.ones(_NARROWEST, np.float32)
    product = _ops.matmul(pixels, _ops.constant(np.ones((_NARROWEST, _NARROWEST), np.float32)), False, True)
    graph = openvino.Model([_ops.add(product, _row(0 * ones))], [pixels])
    _rewrite([product], ones, 0 * ones, 0 * ones, vnni=vnni)
    (result,) = Graph(graph, "float32")(np.full((1, 2, _NARROWEST), 255, np.float32))
    return bool(np.allclose(result, 255 * _NARROWEST, rtol=0.01))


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


def _rewrite(
    nodes: Sequence[Any], step: np.ndarray, zero: np.ndarray, mean: np.ndarray, *, vnni: bool
) -> None:
    bounds = -zero * step, (_LEVELS - 1 - zero) * step, 0, _LEVELS - 1
    levels = _ops.fake_quantize(nodes[0].input_value(0), *map(_row, bounds), _LEVELS)
    largest, product = (_largest_weight, _product) if vnni else (_largest_pair, _product_by_convolution)
    for node in nodes:
        weights = node.input_value(1).get_node().data
        scales = np.maximum(largest(weights * step)[:, None] / 127, 1e-30).astype(np.float32)
        rounded = np.round(weights * step / scales).astype(np.int8)
        # The bias takes up the zero level, and what rounding the weights does to a typical input.
        shift = weights @ mean - (rounded * scales) @ (mean / step + zero)
        (target,) = node.output(0).get_target_inputs()
        bias = _row(_bias(target).get_node().data.ravel() + shift)
        target.get_node().input(1 - target.get_index()).replace_source_output(bias.output(0))
        target.replace_source_output(product(levels, rounded, scales).output(0))


def _largest_weight(weights: np.ndarray) -> np.ndarray:
    return np.abs(weights).max(axis=1)


def _largest_pair(weights: np.ndarray) -> np.ndarray:
    """Of neighbours that have one sign. Scaled to 127 and rounded, 255 times their sum fits in 16 bits."""
    starts = np.arange(0, weights.shape[1], 2)
    sums = [np.add.reduceat((sign * weights).clip(min=0), starts, axis=1) for sign in (1, -1)]
    return np.max(sums, axis=(0, 2))


def _product(levels: Any, rounded: np.ndarray, scales: np.ndarray) -> Any:
    return _ops.matmul(levels, _restored(rounded, scales), False, True)


def _product_by_convolution(levels: Any, rounded: np.ndarray, scales: np.ndarray) -> Any:
    """The tokens are the one row of a map."""
    row = _ops.transpose(_ops.unsqueeze(levels, 1), [0, 3, 1, 2])
    kernels = _restored(rounded[..., None, None], scales[..., None, None])
    mapped = _ops.convolution(row, kernels, [1, 1], [0, 0], [0, 0], [1, 1])
    return _ops.squeeze(_ops.transpose(mapped, [0, 2, 3, 1]), 1)


def _restored(rounded: np.ndarray, scales: np.ndarray) -> Any:
    return _ops.multiply(_ops.convert(_ops.constant(rounded), np.float32), _ops.constant(scales))


def _row(values: np.ndarray | float) -> Any:
    return _ops.constant(np.asarray(values, np.float32).reshape(1, 1, -1))
