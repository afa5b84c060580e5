"""The HTML of the page. Every text from outside is escaped here."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import wait
from html import escape

from zoo.catalogue import Entry
from zoo.detections import Detections
from zoo.drawing import label_colours, score_text
from zoo_demo import limits
from zoo_demo.results import Result, data_url
from zoo_demo.shelf import Loading, Shelf

_PROGRESS_SECONDS = 0.25

HEADER = """<header class="masthead"><h1>Detector zoo</h1>
<p>Find things in pictures by describing them.</p></header>"""
LIMITS = f"""<p class="quiet">Up to {limits.UPLOAD_MB} MB, {limits.MEGAPIXELS} megapixels
({limits.VIDEO_MEGAPIXELS} in a video) and {limits.QUERIES} queries.
An upload is deleted {limits.KEPT_MINUTES} minutes after its last use.</p>"""


def hint(text: str) -> str:
    return f'<div class="stage">{escape(text)}</div>'


def problem(text: str) -> str:
    return f'<div class="stage problem" role="alert">{escape(text)}</div>'


def busy(text: str, fraction: float | None = None) -> str:
    value = "" if fraction is None else f' value="{fraction:.3f}"'
    return f'<div class="stage busy" role="status">{escape(text)}<progress{value}></progress></div>'


def queued() -> str:
    return busy("Waiting for the server")


def until_loaded(loading: Loading) -> Iterator[str]:
    while wait([loading.detector], _PROGRESS_SECONDS).not_done:
        yield busy(*loading.progress())


def model_choices(shelf: Shelf, entries: Iterable[Entry], *, brief: bool = False) -> list[tuple[str, str]]:
    """Lines for a picker, with the downloaded models first."""
    choices = []
    for entry in sorted(entries, key=lambda entry: not shelf.is_downloaded(entry)):
        facts = (
            _size(entry) if brief else [", ".join(sorted(entry.abilities)), *_size(entry), _licence(entry)]
        )
        choices.append((" · ".join([entry.name, *facts, _whereabouts(shelf, entry)]), entry.name))
    return choices


def model_card(shelf: Shelf, entry: Entry) -> str:
    chips = [_chip(ability, "ability") for ability in sorted(entry.abilities)]
    chips += map(_chip, [*_size(entry), _licence(entry)])
    chips.append(_chip(_whereabouts(shelf, entry), "ready" if shelf.is_downloaded(entry) else ""))
    about = [entry.description] if entry.description else []
    if entry.assumes_presence:
        about.append("It points at something even when the thing is absent.")
    if not entry.family.gives_confidence:
        about.append("It gives no confidence.")
    card = f'<div class="chips">{"".join(chips)}<span class="quiet">{escape(" ".join(about))}</span></div>'
    if (detector := shelf.loaded().get(entry.name)) and detector.classes:
        card += f"""<details class="quiet"><summary>Its {len(detector.classes):,} classes</summary>
            {escape(", ".join(detector.classes))}</details>"""
    return card


def detection(result: Result, threshold: float) -> str:
    found = result.at(threshold)
    return f"""<div class="result"><div>{_answer(found)}{_picture(result, threshold)}{_timing(result)}</div>
        <div class="findings">{_counts(result, threshold)}{_table(result, found)}</div></div>
        {_reasons(result, threshold)}"""


def _reasons(result: Result, threshold: float) -> str:
    if not (explanations := result.explanations(threshold)):
        return ""
    text = escape("\n\n".join(map(str, explanations)))
    summary = "How the queries were read, and why each box was kept or dropped"
    return f'<details class="quiet reasons"><summary>{summary}</summary><pre>{text}</pre></details>'


def compared(result: Result, threshold: float) -> str:
    left_out = result.search.left_out
    lacking = f" It has no class for {escape(', '.join(left_out))}." if left_out else ""
    return f"""{_picture(result, threshold)}{_timing(result)}{_counts(result, threshold)}
        <p class="quiet">At its own threshold, {threshold:g}.{lacking}</p>"""


def side_by_side(bodies: dict[str, str]) -> str:
    cards = (f"<section><h3>{escape(name)}</h3>{body}</section>" for name, body in bodies.items())
    return f'<div class="comparison">{"".join(cards)}</div>'


def count_chips(counts: Counter[str], queries: Sequence[str]) -> str:
    return "".join(
        f'<span class="chip count{"" if counts[label] else " none"}"><i style="background: {colour}"></i>'
        f"{escape(label)} <strong>{counts[label]}</strong></span>"
        for label, colour in label_colours(list(counts), queries).items()
    )


def _size(entry: Entry) -> list[str]:
    return [f"{entry.size_mb:,.0f} MB"] if entry.size_mb else []


def _licence(entry: Entry) -> str:
    return entry.licence or "licence not stated"


def _whereabouts(shelf: Shelf, entry: Entry) -> str:
    return "downloaded" if shelf.is_downloaded(entry) else "not downloaded"


def _chip(text: str, kind: str = "") -> str:
    return f'<span class="chip {kind}">{escape(text)}</span>'


def _picture(result: Result, threshold: float) -> str:
    return f"""<label class="zoom"><input type="checkbox" aria-label="Enlarge the picture">
        <img class="picture" src="{data_url(result.draw(threshold))}" alt="What was found"></label>"""


def _answer(found: Detections) -> str:
    if found.answer is None:
        return ""
    score = "" if found.answer_score is None else score_text(found.answer_score)
    return f'<p class="answer">Answer: <strong>{escape(found.answer)}</strong> <span>{score}</span></p>'


def _timing(result: Result) -> str:
    found, seconds = result.found, result.seconds
    taken = f"{seconds:.2f} s" if seconds >= 0.1 else f"{math.ceil(seconds * 1000)} ms"
    masks = f" · masks by {escape(found.mask_model)}" if found.mask_model else ""
    return f"""<p class="quiet timing"><strong>{taken}</strong> on {escape(result.ran_on)}
        · {found.width} &times; {found.height}{masks}</p>"""


def _counts(result: Result, threshold: float) -> str:
    found = result.at(threshold)
    chips = count_chips(found.counts(), found.queries)
    remark = ""
    if result.is_cut_short(threshold):
        remark = f"Only the best {len(found)} are shown."
    elif not found and result.found:
        remark = f"The best guess scores {result.found.scores[0]:.3f}. Lower the threshold to see it."
    heading = f"{len(found)} found" if found else "Nothing found"
    return f'<h4>{heading}</h4><div class="chips">{chips}<span class="quiet">{remark}</span></div>'


def _table(result: Result, found: Detections) -> str:
    if not found:
        return ""
    # Any threshold selects the first few of the result, so the thumbnails line up.
    rows = "".join(
        f'<tr><td><img src="{crop}" alt=""></td><td><span class="label">{escape(label)}</span>'
        f'<span class="quiet">{", ".join(str(round(side)) for side in box)}</span></td>'
        f"<td>{score_text(score)}</td></tr>"
        for (label, score, box), crop in zip(found, result.thumbnails, strict=False)
    )
    return f"""<div class="rows" tabindex="0"><table>
        <thead><tr><th>Crop</th><th>Label and box</th><th>Score</th></tr></thead>
        <tbody>{rows}</tbody></table></div>"""
