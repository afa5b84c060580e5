"""Several models' results on the same data, as one page that needs no other file."""

import math
from base64 import b64encode
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined

import zoo
from zoo.data import Sample
from zoo.errors import ImageError
from zoo.evaluate import ovdeval
from zoo.evaluate.evaluation import Evaluation, averaged, headline, margin
from zoo.evaluate.mistakes import worst_mistakes
from zoo.evaluate.running import Protocol
from zoo.evaluate.suite import Suite
from zoo.sources import Source

# Okabe and Ito's colours, which stay apart for colour-blind readers.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7f7f7f")
_PICTURE_SIDE = 480
_MOST_CLASSES = 100
_FEWEST_IMAGES = 10  # Resampling fewer says little about their spread.


@dataclass(frozen=True, eq=False)
class Contender:
    name: str
    setup: str
    """Device, runtime and precision."""
    published: str | None
    """The catalogue's accuracy of this very checkpoint, with its origin."""
    parts: Mapping[str, Evaluation]

    @cached_property
    def summary(self) -> dict[str, float]:
        return averaged([part.summary for part in self.parts.values()])

    @cached_property
    def resampled(self) -> dict[str, np.ndarray]:
        return averaged([part.resampled(seed) for seed, part in enumerate(self.parts.values())])

    @cached_property
    def margins(self) -> dict[str, float]:
        return {name: margin(values) for name, values in self.resampled.items()}

    @property
    def seconds(self) -> float | None:
        """For one image, from file to boxes."""
        times = [seconds for part in self.parts.values() for seconds in part.run.seconds]
        return float(np.mean(times)) if times else None

    @property
    def refused(self) -> dict[str, str]:
        return {query: why for part in self.parts.values() for query, why in part.run.refused.items()}

    @property
    def threshold(self) -> float:
        return next(iter(self.parts.values())).run.threshold

    def to_dict(self) -> dict[str, Any]:
        facts = {"threshold": self.threshold, "seconds": self.seconds, "refused": len(self.refused)}
        return {"model": self.name, **self.summary, "margins": self.margins, **facts}


def verdict(contenders: Sequence[Contender]) -> str:
    """Both models are scored on each draw of the images, so the luck of the draw cancels."""
    name = headline(contenders[0].summary)
    best, *others = sorted(contenders, key=lambda one: -one.summary[name])
    if not others:
        return f"{best.name} reaches {name} {best.summary[name]:.3f}."
    lead = best.summary[name] - others[0].summary[name]
    noise = margin(best.resampled[name] - others[0].resampled[name])
    by = f"{lead:.3f} \u00b1 {noise:.3f} {name}"
    if lead > noise and sum(len(part.dataset) for part in best.parts.values()) < _FEWEST_IMAGES:
        leads = f"{best.name} leads {others[0].name} by {lead:.3f} {name}"
        return f"{leads}, but a verdict takes at least {_FEWEST_IMAGES} images."
    if lead > noise:
        return f"{best.name} is best here: it leads {others[0].name} by {by}."
    return f"These images cannot tell {best.name} from {others[0].name}: they differ by {by}."


def render(suite: Suite, contenders: Sequence[Contender], protocol: Protocol) -> str:
    first = contenders[0]
    main = headline(first.summary)
    datasets = {name: part.dataset for name, part in first.parts.items()}
    models = [
        {
            "it": one,
            "colour": _COLOURS[n % len(_COLOURS)],
            "subsets": {name: part.summary for name, part in one.parts.items()},
            "curve": np.mean([part.scores.curve() for part in one.parts.values()], axis=0),
            "mistakes": worst_mistakes(list(one.parts.values())),
        }
        for n, one in enumerate(contenders)
    ]
    source = Path(suite.name).absolute()
    whole = ovdeval.is_whole(datasets)
    cited = whole or (suite.is_benchmark and set(ovdeval.SUBSETS[1:]) <= set(datasets))
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"picture": _picture, "averaged": averaged, "by_aspect": ovdeval.by_aspect}
    return environment.get_template("report.html").render(
        title=f"{source.parent.name}/{source.name}" if source.is_file() else source.name,
        version=zoo.__version__,
        suite=suite,
        protocol=protocol,
        datasets=datasets,
        images=sum(map(len, datasets.values())),
        metric=next(iter(first.parts.values())).scores.metric,
        main=main,
        best={name: max(one.summary[name] for one in contenders) for name in first.summary},
        models=models,
        verdict=verdict(contenders),
        radar=_radar(contenders, main),
        top=_round_up(max(one.summary[main] + one.margins[main] for one in contenders), 1),
        slowest=_round_up(1.1 * max(one.seconds or 0 for one in contenders)),
        classes=None if suite.is_benchmark else _classes(contenders, main),
        aspects=ovdeval.ASPECTS,
        published=ovdeval.published(list(datasets)) if cited else {},
        remark=ovdeval.paper()["remark"],
        whole=whole,
    )


def _radar(contenders: Sequence[Contender], main: str) -> dict[str, Any]:
    """An axis for each subset, or without enough of those, for each figure."""
    by_subset = len(contenders[0].parts) > 2
    values = [
        {name: part.summary[main] for name, part in one.parts.items()} if by_subset else one.summary
        for one in contenders
    ]
    angles = np.linspace(0, 2 * math.pi, len(values[0]), endpoint=False)
    return {
        "title": f"{main} by subset" if by_subset else "All figures",
        "axes": list(zip(values[0], np.sin(angles), -np.cos(angles), strict=True)),
        "models": values,
        "top": _round_up(max(max(one.values()) for one in values), 1),
    }


def _classes(contenders: Sequence[Contender], main: str) -> dict[str, Any]:
    """The classes with the most objects."""
    tables = [next(iter(one.parts.values())).per_class for one in contenders]
    names = sorted(
        (name for name, row in tables[0].items() if main in row), key=lambda n: (-tables[0][n]["objects"], n)
    )
    rows = [(name, tables[0][name]["objects"], [table[name][main] for table in tables]) for name in names]
    return {"rows": rows[:_MOST_CLASSES], "count": len(rows)}


def _round_up(value: float, most: float = math.inf) -> float:
    """The end of an axis that divides into five round steps."""
    unit = 10 ** math.floor(math.log10(value or 1))
    return min(next(step * unit for step in (1, 1.5, 2.5, 5, 7.5, 10) if step * unit >= value), most)


def _picture(sample: Sample) -> str:
    try:
        image = Source.of(sample.path).picture(resolution=_PICTURE_SIDE).image.copy()
    except ImageError:  # The run has reported it.
        return ""
    image.thumbnail((_PICTURE_SIDE, _PICTURE_SIDE))
    image.info = {}
    image.save(buffer := BytesIO(), "JPEG", quality=80)
    return "data:image/jpeg;base64," + b64encode(buffer.getvalue()).decode()
