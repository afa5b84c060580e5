"""The whole page, and the API beside it."""

from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import gradio as gr

from zoo.errors import QueryError
from zoo_demo import limits, views
from zoo_demo.compare import CompareTab
from zoo_demo.detect import DetectTab
from zoo_demo.form import EVENT, Form, Updates
from zoo_demo.service import MODEL_QUEUE, Service, explain
from zoo_demo.tasks import Task, within_limits
from zoo_demo.video import VideoTab


def appearance() -> dict[str, Any]:
    """Arguments for `launch`. The fonts are the visitor's own, where Gradio's would come from Google."""
    theme = gr.themes.Default(
        primary_hue="indigo",
        neutral_hue="slate",
        font=["system-ui", "Segoe UI", "Roboto", "Helvetica", "Arial", "sans-serif"],
        font_mono=["ui-monospace", "Menlo", "Consolas", "monospace"],
        radius_size="lg",
    ).set(button_primary_background_fill="*primary_600", button_primary_background_fill_hover="*primary_700")
    return {"theme": theme, "css_paths": Path(__file__).with_name("style.css"), "footer_links": ["api"]}


def build(service: Service) -> gr.Blocks:
    with gr.Blocks(title="Detector zoo", analytics_enabled=False, fill_width=True) as page:
        gr.HTML(views.HEADER)
        with gr.Row(elem_id="columns"):
            with gr.Column(scale=3, min_width=300):
                form = Form(service)
            with gr.Column(scale=8, min_width=480), gr.Tabs(elem_id="tabs"):
                with gr.Tab("Detect") as detect_tab:
                    detect = DetectTab(service, form)
                with gr.Tab("Compare") as compare_tab:
                    compare = CompareTab(service, form)
                with gr.Tab("Video") as video_tab:
                    video = VideoTab(service, form)
        comparing = gr.Checkbox(visible=False)
        detect.connect(page)
        form.connect_examples(detect.model, detect.task, comparing)

        # The tabs share one form, of which each shows its own parts.
        parts = {
            detect_tab: [form.detect, form.image, form.examples],
            compare_tab: [form.compare, form.image, form.examples],
            video_tab: [form.watch, form.video],
        }
        optional = list(dict.fromkeys(chain(*parts.values())))

        def turn_to(tab: gr.Tab, name: object, task: object) -> Updates:
            updates: Updates = {part: gr.update(visible=part in parts[tab]) for part in optional}
            updates[comparing] = tab is compare_tab
            if tab is detect_tab:
                return updates | detect.text_boxes(name, task)
            return updates | form.text_boxes(Task.FIND)

        for tab in parts:
            outputs = [comparing, *optional, form.text, form.stuff]
            tab.select(partial(turn_to, tab), [detect.model, detect.task], outputs, **EVENT)
        video_tab.select(video.refresh, None, video.model, **EVENT)
        compare_tab.select(compare.refresh, None, compare.models, **EVENT)
        _add_api(service)
    return page.queue(max_size=limits.WAITING_REQUESTS, default_concurrency_limit=4, api_open=False)


def _add_api(service: Service) -> None:
    def predict(image: gr.FileData, queries: list[str] | None = None, model: str | None = None) -> dict:
        """Find what the queries describe, and give the record that `zoo predict --json` prints.

        Args:
            image: An upload. With gradio_client, pass handle_file("photo.jpg").
            queries: A list with one phrase for each thing to look for.
            model: A name from the page's list. By default, the one that the page opens on.
        """
        try:
            entry = service.shelf.first.entry if model is None else service.shelf.entry(model)
            if not isinstance(queries, list | str | None):
                raise QueryError("The queries must be a list of strings.")
            upload = service.files.upload(image)
            found = service.predict(entry, upload.read(), within_limits(queries or []))
        except Exception as error:
            raise gr.Error(explain(error), print_exception=False) from error
        return found.to_dict() | {"image": upload.name}

    gr.api(predict, api_name="predict", **MODEL_QUEUE)
