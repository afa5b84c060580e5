"""The image and the words, which the tabs share."""

import json
from html import escape
from pathlib import Path
from typing import Any

import gradio as gr

from zoo import samples
from zoo.catalogue import Entry
from zoo.errors import ZooError
from zoo.folders import VIDEO_SUFFIXES
from zoo_demo import views
from zoo_demo.service import Service
from zoo_demo.tasks import Task, has_only_classes, task_for

# Gradio would decode and rewrite the image, so the handlers get their inputs as sent, and check them.
EVENT: dict[str, Any] = {"preprocess": False, "api_visibility": "private", "show_progress": "hidden"}

Updates = dict[Any, Any]

_RUN_THE_OPEN_TAB = "() => [...document.querySelectorAll('button.run')].find(b => b.offsetParent)?.click()"
# On a phone the results are below the form, where nobody would see them arrive.
_SHOW_THE_RESULTS = """() => {
    const tabs = document.querySelector('#tabs');
    if (tabs.getBoundingClientRect().top > document.querySelector('#text').getBoundingClientRect().bottom)
        tabs.scrollIntoView({behavior: 'smooth'});
}"""
_WORDING = {
    Task.FIND: ("What to look for", "red car, bicycle, person", "Separate phrases with commas."),
    Task.SEMANTIC: ("Labels", "car, person, road, sky", "Every pixel gets one. Separate them with commas."),
    Task.PANOPTIC: ("Things", "car, person", "Each one gets its own segment. Separate them with commas."),
    Task.GROUND: ("Caption", "a dog chasing a red ball", "Each phrase of the sentence gets its boxes."),
    Task.ASK: ("Question", "What colour is the car?", "The boxes show what the answer rests on."),
}
_CLASS_WORDING = ("Classes to look for", "all of its classes", "Separate them with commas, or leave empty.")
_SENTENCES = {
    samples.COFFEE: {Task.GROUND: "a cup and a spoon on a saucer", Task.ASK: "What is on the saucer?"},
    samples.ASTRONAUT: {Task.GROUND: "a person beside a flag", Task.ASK: "What colour is the suit?"},
}
_STUFF = {samples.COFFEE: "table", samples.ASTRONAUT: "wall"}


def _wording(task: Task, *, classes: bool = False) -> dict[str, Any]:
    words = _CLASS_WORDING if classes and task == Task.FIND else _WORDING[task]
    return dict(zip(("label", "placeholder", "info"), words, strict=True))


def at_once(*values: object) -> str:
    """A script that sets an event's outputs. Set by the server, they could land after a later click's."""
    return f"() => {json.dumps(values if len(values) > 1 else values[0])}"


class Form:
    def __init__(self, service: Service) -> None:
        self._service = service
        entry = service.shelf.first.entry
        self.image = gr.Image(
            label="Image",
            sources=["upload", "webcam", "clipboard"],
            webcam_options=gr.WebcamOptions(mirror=False),
            buttons=[],
            height=280,
            elem_id="image",
        )
        self.video = gr.File(
            label="Video", file_types=sorted(VIDEO_SUFFIXES), height=160, visible=False, elem_id="video"
        )
        self.text = gr.Textbox(
            **_wording(task_for(entry, None), classes=has_only_classes(entry)), max_lines=5, elem_id="text"
        )
        self.stuff = gr.Textbox(
            label="Stuff",
            placeholder="road, sky",
            info="What cannot be counted. Each label gets one segment.",
            max_lines=5,
            visible=False,
            elem_id="stuff",
        )
        self.detect = gr.Button("Detect", variant="primary", elem_classes="run")
        self.compare = gr.Button("Compare", variant="primary", elem_classes="run", visible=False)
        self.watch = gr.Button("Detect in video", variant="primary", elem_classes="run", visible=False)
        self._photos = {photo: service.files.example(photo) for photo in samples.QUERIES}
        with gr.Row(elem_id="examples") as self.examples:
            self._examples = {
                photo: gr.Button(f"Try: {', '.join(samples.QUERIES[photo])}", icon=str(copy), min_width=120)
                for photo, copy in self._photos.items()
            }
        gr.HTML(views.LIMITS)
        self.image_changes = [
            self.image.upload,
            self.image.clear,
            *(button.click for button in self._examples.values()),
        ]
        gr.on([self.text.submit, self.stuff.submit], None, js=_RUN_THE_OPEN_TAB)
        gr.on([self.detect.click, self.compare.click, self.watch.click], None, js=_SHOW_THE_RESULTS)
        self.image.upload(self._make_visible, self.image, self.image, **EVENT)

    def text_boxes(self, task: Task, *, classes: bool = False) -> Updates:
        return {
            self.text: gr.update(**_wording(task, classes=classes)),
            self.stuff: gr.update(visible=task == Task.PANOPTIC),
        }

    def connect_examples(self, model: gr.Dropdown, task: gr.Radio, comparing: gr.Checkbox) -> None:
        for photo, button in self._examples.items():

            def fill(name: object, wanted: object, both: object, photo: Path = photo) -> tuple[str, ...]:
                entry = self._service.shelf.entry(name)
                return (
                    str(self._photos[photo]),
                    _example_text(photo, None if both else entry, wanted),
                    _STUFF[photo],
                )

            filled = button.click(
                fill, [model, task, comparing], [self.image, self.text, self.stuff], **EVENT
            )
            filled.success(None, js=_RUN_THE_OPEN_TAB)

    def _make_visible(self, image: object) -> Any:
        files = self._service.files
        try:
            stand_in = files.stand_in(files.upload(image))
        except ZooError as error:
            gr.Warning(escape(str(error)))
            stand_in = None
        return str(stand_in) if stand_in else gr.skip()


def _example_text(photo: Path, entry: Entry | None, wanted: object) -> str:
    task = task_for(entry, wanted) if entry else Task.FIND
    if task in _SENTENCES[photo]:
        return _SENTENCES[photo][task]
    labels = [*samples.QUERIES[photo], *[_STUFF[photo]] * (task == Task.SEMANTIC)]
    return "" if entry and has_only_classes(entry) else ", ".join(labels)
