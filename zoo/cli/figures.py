"""An evaluation's figures, as text and as JSON."""

from collections.abc import Mapping
from typing import Any

from zoo.cli.terminal import printable, table
from zoo.evaluate import ovdeval
from zoo.evaluate.evaluation import Evaluation, averaged
from zoo.evaluate.referring import Answers
from zoo.evaluate.running import Protocol
from zoo.evaluate.scoring import score
from zoo.evaluate.suite import Suite

Results = Mapping[str, Evaluation]

_RATES = ("precision", "recall", "F1")
_MOST_CLASSES = 25


def to_dict(suite: Suite, results: Results, details: bool) -> dict[str, Any]:
    summaries = {name: result.summary for name, result in results.items()}
    figures = averaged(list(summaries.values()))
    if not details:
        return figures
    if suite.is_benchmark:
        subsets = {name: _detailed(result) for name, result in results.items()}
        return figures | {"subsets": subsets, "aspects": ovdeval.by_aspect(summaries)}
    return _detailed(*results.values())


def describe(suite: Suite, name: str, results: Results, protocol: Protocol, details: bool) -> str:
    first = next(iter(results.values()))
    images = sum(len(result.dataset) for result in results.values())
    split = f", split {first.dataset.split}" if first.dataset.split else ""
    metric = first.scores.metric + (" on masks" if protocol.masks else "")
    blocks = [printable(f"{name} on {suite.name}{split}: {images:,} images, metric {metric}")]
    if suite.is_benchmark:
        blocks.append(figure_table("subset", _by_subset(results)))
        blocks.append(
            figure_table("aspect", ovdeval.by_aspect({key: one.summary for key, one in results.items()}))
        )
    else:
        blocks.append(_overall(first, protocol))
    for key, result in results.items():
        kind = "source" if result.dataset.is_referring else key if suite.is_benchmark else "class"
        if details or (not suite.is_benchmark and 1 < len(result.per_class) <= _MOST_CLASSES):
            blocks.append(figure_table(kind, result.per_class))
    return "\n\n".join([*blocks, "\n".join(_remarks(suite, results, details))])


def figure_table(kind: str, rows: Mapping[str, Mapping[str, Any]]) -> str:
    names = max(map(list, rows.values()), key=len, default=list[str]())
    cells = [[name, *(_cell(row.get(figure)) for figure in names)] for name, row in rows.items()]
    return table([[kind, *names], *cells], right=range(1, len(names) + 1), indent="  ")


def _remarks(suite: Suite, results: Results, details: bool) -> list[str]:
    first = next(iter(results.values()))
    remarks = [f"Precision, recall and F1 are at threshold {first.run.threshold:g} and IoU 0.5."]
    if not first.run.threshold and "AP" in first.summary:
        remarks.append("So they count every box, however unsure. --threshold sets another.")
    elif first.summary.get("AP") and not first.summary["recall"]:
        remarks.append("No right box reached that threshold. Try a lower --threshold, or --class to reword.")
    if not details and not suite.is_benchmark and len(first.per_class) > _MOST_CLASSES:
        remarks.append("--details lists each class.")
    if refused := sum(len(result.run.refused) for result in results.values()):
        remarks.append(f"Queries refused, and counted as misses: {refused:,}.")
    if isinstance(first.scores, Answers) and (counts := first.scores.rejections(first.run.threshold))[1]:
        remarks.append(f"Of {counts[1]} expressions that match nothing, {counts[0]} rightly got no answer.")
    return remarks


def _overall(result: Evaluation, protocol: Protocol) -> str:
    figures = {name: value for name, value in result.summary.items() if name not in _RATES}
    figures |= _sizes(result) | {name: result.summary[name] for name in _RATES}
    if protocol.masks:
        figures["box AP"] = score(result.dataset, result.run.found, protocol.metric).summary()["AP"]
    return table([list(figures), [_cell(value) for value in figures.values()]], right=range(20), indent="  ")


def _by_subset(results: Results) -> dict[str, dict[str, Any]]:
    rows = {name: {"images": len(result.dataset)} | result.summary for name, result in results.items()}
    return rows | {f"mean of {len(results)}": averaged([result.summary for result in results.values()])}


def _detailed(result: Evaluation) -> dict[str, Any]:
    facts = {
        "images": len(result.dataset),
        "threshold": result.run.threshold,
        "refused": len(result.run.refused),
    }
    kind = "sources" if result.dataset.is_referring else "classes"
    return result.summary | _sizes(result) | facts | {kind: result.per_class}


def _sizes(result: Evaluation) -> dict[str, float]:
    return {} if isinstance(result.scores, Answers) else result.scores.by_size()


def _cell(value: object) -> str:
    return "-" if value is None else f"{value:.3f}" if isinstance(value, float) else str(value)
