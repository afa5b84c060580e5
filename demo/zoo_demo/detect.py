"""The Detect tab."""

from collections.abc import Iterator
from html import escape
from typing import Any

import gradio as gr

from zoo.errors import ZooError
from zoo.request import needs_provider
from zoo_demo import views
from zoo_demo.downloads import DOWNLOADS, LABEL_MAP
from zoo_demo.form import EVENT, Form, Updates, at_once
from zoo_demo.results import Search
from zoo_demo.service import MODEL_QUEUE, Service, explain
from zoo_demo.tasks import (
    Task,
    has_only_classes,
    masks_are_optional,
    read_text,
    task_for,
    tasks_of,
    within_limits,
    within_range,
)

_START = views.hint("Add an image, say what to look for and press Detect. Or try an example.")
_SAVE = """file => file && Object.assign(
    document.createElement('a'), {href: file.url, download: file.orig_name}).click()"""


class DetectTab:
    def __init__(self, service: Service, form: Form) -> None:
        self._service, self._shelf, self._form = service, service.shelf, form
        entry = self._shelf.first.entry
        with gr.Row():
            self.model = gr.Dropdown(
                self._choices(), value=entry.name, label="Model", scale=2, min_width=300, elem_id="model"
            )
            self._threshold = gr.Slider(
                0,
                1,
                service.threshold(entry),
                step=0.01,
                label="Threshold",
                buttons=[],
                interactive=entry.family.gives_confidence,
                min_width=220,
                elem_id="threshold",
            )
        self._card = gr.HTML(views.model_card(self._shelf, entry), elem_id="card")
        with gr.Row(elem_id="abilities"):
            self.task = gr.Radio(container=False, label="Task", scale=3, interactive=True, visible=False)
            self._masks = gr.Checkbox(label="Masks", container=False, scale=0, min_width=110)
        self._view = gr.HTML(_START, elem_id="result")
        with gr.Column(visible=False) as self._takeaways:
            with gr.Row(elem_id="downloads"):
                self._downloads = {
                    kind: gr.Button(
                        f"Download {kind if kind.isupper() else kind.lower()}", size="md", min_width=90
                    )
                    for kind in DOWNLOADS
                }
            self._command = gr.Textbox(
                label="The same on the command line", buttons=["copy"], interactive=False, elem_id="command"
            )
        self._file = gr.File(visible="hidden")

    def connect(self, page: gr.Blocks) -> None:
        form, shown = self._form, [self._view, self._takeaways, self._command]
        controls = [self._card, self.task, self._masks, form.text, form.stuff]
        choice = [self.model, self.task]

        page.load(self._controls, choice, controls, **EVENT)
        page.load(self._refresh, self.model, [self.model, self._card], **EVENT)
        page.unload(self._forget)
        self.task.input(self._switch, choice, [*controls, self._threshold], **EVENT)
        self.model.change(self._switch, choice, [*controls, self._threshold], **EVENT)
        cleared = at_once(*self._instead(_START).values())
        gr.on([self.model.change, *form.image_changes], None, None, shown, js=cleared)

        inputs = [form.image, form.text, form.stuff, *choice, self._masks]
        now = [self._threshold, form.image, self.model]
        form.detect.click(None, None, shown, js=at_once(*self._instead(views.queued()).values()))
        searched = form.detect.click(
            self._search, inputs, shown, trigger_mode="always_last", **EVENT, **MODEL_QUEUE
        )
        # Drawn in a step of its own, because the controls may have changed meanwhile.
        drawn = searched.then(self._draw, now, shown, **EVENT)
        drawn.then(self._refresh, self.model, [self.model, self._card], **EVENT)
        searched.then(self._offer_map, None, self._downloads[LABEL_MAP], **EVENT)
        self._threshold.change(self._redraw, [*now, self._command], shown, **EVENT)
        for kind, button in self._downloads.items():

            def download(threshold: float, request: gr.Request, kind: str = kind) -> str:
                return self._download(kind, threshold, request)

            button.click(download, self._threshold, self._file, **EVENT).success(None, self._file, js=_SAVE)

    def text_boxes(self, name: object, wanted: object) -> Updates:
        entry = self._shelf.entry(name)
        return self._form.text_boxes(task_for(entry, wanted), classes=has_only_classes(entry))

    def _offer_map(self, request: gr.Request) -> Any:
        result = self._service.kept(request.session_hash)
        return gr.update(visible=result is not None and result.found.masks is not None)

    def _choices(self) -> list[tuple[str, str]]:
        return views.model_choices(self._shelf, self._shelf.entries.values())

    def _refresh(self, name: object) -> tuple[Any, str]:
        """A model may have been downloaded since the page was built."""
        return gr.update(choices=self._choices()), views.model_card(self._shelf, self._shelf.entry(name))

    def _controls(self, name: object, wanted: object) -> Updates:
        entry = self._shelf.entry(name)
        tasks, task = tasks_of(entry), task_for(entry, wanted)
        return {
            self._card: views.model_card(self._shelf, entry),
            self.task: gr.update(choices=list(map(str, tasks)), value=str(task), visible=len(tasks) > 1),
            self._masks: gr.update(visible=masks_are_optional(task)),
            **self.text_boxes(name, wanted),
        }

    def _switch(self, name: object, wanted: object) -> Updates:
        entry = self._shelf.entry(name)
        value = self._service.threshold(entry, task_for(entry, wanted))
        threshold = gr.update(value=value, interactive=entry.family.gives_confidence)
        return self._controls(name, wanted) | {self._threshold: threshold}

    def _forget(self, request: gr.Request) -> None:
        self._service.keep(request.session_hash, None)

    def _instead(self, html: str) -> Updates:
        return {self._view: html, self._takeaways: gr.update(visible=False), self._command: ""}

    def _search(
        self,
        image: object,
        text: object,
        stuff: object,
        name: object,
        wanted: object,
        masks: object,
        request: gr.Request,
    ) -> Iterator[Updates]:
        self._forget(request)
        try:
            entry = self._shelf.entry(name)
            task = task_for(entry, wanted)
            upload = self._service.files.upload(image)
            search = Search(
                upload,
                entry,
                read_text(text, task),
                task,
                bool(masks) and masks_are_optional(task),
                read_text(stuff, task) if task == Task.PANOPTIC else (),
            )
            within_limits(search.texts + search.stuff)
            self._service.check(search)
            loading = self._shelf.fetch(entry)
            yield from map(self._instead, views.until_loaded(loading))
            detector = loading.detector.result()
            if search.masks and needs_provider(entry):
                loading = self._shelf.fetch(self._shelf.provider_entry())
                yield from map(self._instead, views.until_loaded(loading))
                loading.detector.result()
            yield self._instead(views.busy(f"Running {entry.name}"))
            self._service.keep(request.session_hash, self._service.run(search, detector))
        except Exception as error:
            yield self._instead(views.problem(explain(error)))

    def _draw(self, threshold: float | None, image: object, name: object, request: gr.Request) -> Any:
        if not (result := self._service.kept(request.session_hash)):
            return gr.skip()
        search = result.search
        if not image or (self._service.files.upload(image), name) != (search.upload, search.entry.name):
            self._forget(request)
            return self._instead(_START)
        threshold = within_range(threshold)
        return {
            self._view: views.detection(result, threshold),
            self._takeaways: gr.update(visible=True),
            self._command: result.command(threshold, self._service.options(search.entry)),
        }

    def _redraw(
        self, threshold: float | None, image: object, name: object, command: object, request: gr.Request
    ) -> Any:
        if command and not self._service.kept(request.session_hash):
            return self._instead(views.hint("Press Detect to search again."))
        return self._draw(threshold, image, name, request)

    def _download(self, kind: str, threshold: float | None, request: gr.Request) -> str:
        ending, write = DOWNLOADS[kind]
        try:
            if not (result := self._service.kept(request.session_hash)):
                raise ZooError("This result is no longer on the server. Press Detect again.")
            path = self._service.files.new_download(result.search.upload.path.stem[:100] + ending)
            write(result.at_full_size(within_range(threshold)), path)
        except ZooError as error:
            raise gr.Error(escape(str(error)), print_exception=False) from error
        return str(path)
