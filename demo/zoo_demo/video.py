"""The Video tab."""

import math
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from html import escape
from pathlib import Path
from typing import Any
from urllib.parse import quote

import gradio as gr

from zoo import video
from zoo.detector import Detector
from zoo.errors import ImageError, ZooError
from zoo_demo import limits, views
from zoo_demo.files import Upload
from zoo_demo.form import EVENT, Form, at_once
from zoo_demo.service import MODEL_QUEUE, Service, explain
from zoo_demo.tasks import Task, read_text, within_range

_START = views.hint(
    f"Add a video and say what to look for. Up to {limits.SEARCHED_FRAMES} of its frames are searched."
)
_USUAL_FRAMES = 60
_SHOWN_SIDE = 1280


class VideoTab:
    def __init__(self, service: Service, form: Form) -> None:
        self._service, self._shelf = service, service.shelf
        first = self._shelf.first.entry
        with gr.Row():
            self.model = gr.Dropdown(
                self._choices(), value=first.name, label="Model for video", scale=2, min_width=300
            )
            threshold = gr.Slider(
                0, 1, service.threshold(first), step=0.01, label="Lowest score", buttons=[], min_width=200
            )
            count = gr.Slider(
                1, limits.SEARCHED_FRAMES, _USUAL_FRAMES, step=1, label="Frames", buttons=[], min_width=200
            )
        view = gr.HTML(_START, elem_id="film")
        self.model.change(self._threshold, self.model, threshold, **EVENT)
        form.watch.click(None, None, view, js=at_once(views.queued()))
        inputs = [form.video, form.text, self.model, threshold, count]
        running = form.watch.click(self._watch, inputs, view, **EVENT, **MODEL_QUEUE)
        form.video.clear(None, None, view, js=at_once(_START), cancels=running)

    def refresh(self) -> Any:
        return gr.update(choices=self._choices())

    def _choices(self) -> list[tuple[str, str]]:
        return views.model_choices(self._shelf, self._shelf.finders, brief=True)

    def _threshold(self, name: object) -> float:
        return self._service.threshold(self._shelf.entry(name))

    def _watch(
        self, sent: object, text: object, name: object, threshold: float | None, count: float | None
    ) -> Iterator[str]:
        upload = None
        try:
            if not sent:
                raise ImageError("Add a video first.")
            upload, entry = self._service.files.upload(sent), self._shelf.entry(name)
            queries = read_text(text, Task.FIND)
            self._service.require_text(entry, queries)
            wanted = int(min(max(float(count or _USUAL_FRAMES), 1), limits.SEARCHED_FRAMES))
            every, total = _spacing(upload, wanted)
            loading = self._shelf.fetch(entry)
            yield from views.until_loaded(loading)
            detector = loading.detector.result()
            yield from self._search(detector, upload, queries, within_range(threshold), every, total)
        except Exception as error:
            message = explain(error)
            yield views.problem(message.replace(str(upload.path), upload.name) if upload else message)

    def _search(
        self,
        detector: Detector,
        upload: Upload,
        queries: Sequence[str],
        threshold: float,
        every: int,
        total: int,
    ) -> Iterator[str]:
        film = self._service.files.new_download(f"{upload.path.stem[:100]}-found.mp4")
        table, lines = film.with_suffix(".csv"), film.with_suffix(".jsonl")
        seen, searched = Counter[str](), 0
        with (
            video.writing(film) as add,
            table.open("w", encoding="utf-8-sig") as rows,
            lines.open("w") as records,
            closing(
                video.read_frames(str(upload.path), lambda n: n % every == 0, limits.VIDEO_MEGAPIXELS)
            ) as frames,
        ):
            for searched, frame in enumerate(frames, 1):
                yield views.busy(
                    f"Searching frame {searched} of {max(total, searched)}", (searched - 1) / total
                )
                found = self._service.search_frame(detector, frame, queries, threshold)
                found = replace(found, image=upload.name)
                add(found.draw(max_side=_SHOWN_SIDE), found.time or 0)
                rows.write(found.to_csv(header=searched == 1))
                records.write(found.to_json() + "\n")
                seen.update(set(found.labels))
                os.utime(film.parent)  # In use, so not to be swept.
                if searched == limits.SEARCHED_FRAMES:
                    break
        yield _result(film, {"video": film, "CSV": table, "JSON": lines}, seen, queries, searched, every)


def _spacing(upload: Upload, wanted: int) -> tuple[int, int]:
    """How far apart the searched frames are, and how many that makes."""
    try:
        os.utime(upload.path.parent)
    except OSError as error:
        raise ImageError("The video is no longer on the server. Upload it again.") from error
    length = video.count_packets(str(upload.path))
    if length > limits.VIDEO_FRAMES:
        raise ZooError(f"The video has {length:,} frames, and the limit is {limits.VIDEO_FRAMES:,}.")
    every = math.ceil(length / wanted)
    return every, math.ceil(length / every)


def _result(
    film: Path, files: dict[str, Path], seen: Counter[str], queries: Sequence[str], searched: int, every: int
) -> str:
    def url(path: Path) -> str:
        return f"gradio_api/file={quote(str(path))}"

    counts = views.count_chips(seen, queries)
    links = "".join(
        f'<a class="chip" href="{url(path)}" download="{escape(path.name)}">Download {kind}</a>'
        for kind, path in files.items()
    )
    spacing = f", one in {every}" if every > 1 else ""
    return f"""<video src="{url(film)}" controls autoplay loop muted playsinline></video>
        <div class="chips">{counts}<span class="quiet">of {searched} frames{spacing}</span></div>
        <div class="chips">{links}</div>"""
