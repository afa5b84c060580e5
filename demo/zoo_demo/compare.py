"""The Compare tab."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import gradio as gr

from zoo.detector import Detector
from zoo.errors import QueryError, UsageError
from zoo_demo import limits, views
from zoo_demo.form import EVENT, Form, at_once
from zoo_demo.results import Search
from zoo_demo.service import MODEL_QUEUE, Service, explain
from zoo_demo.tasks import Task, has_only_classes, read_text

_START = views.hint("See several models side by side, on the same image and queries.")


class CompareTab:
    def __init__(self, service: Service, form: Form) -> None:
        self._service, self._shelf = service, service.shelf
        at_hand = [entry for entry in self._shelf.finders if self._shelf.is_downloaded(entry)]
        at_hand.sort(key=lambda entry: entry is not self._shelf.first.entry)
        self.models = gr.Dropdown(
            self._choices(),
            value=[entry.name for entry in at_hand[:2]],
            multiselect=True,
            max_choices=limits.COMPARED_MODELS,
            label=f"Models (2 to {limits.COMPARED_MODELS})",
            elem_id="models",
        )
        view = gr.HTML(_START, elem_id="comparison")
        inputs = [form.image, form.text, self.models]
        form.compare.click(None, None, view, js=at_once(views.queued()))
        compared = form.compare.click(
            self._compare, inputs, view, trigger_mode="always_last", **EVENT, **MODEL_QUEUE
        )
        compared.then(self.refresh, None, self.models, **EVENT)
        gr.on(form.image_changes, None, None, view, js=at_once(_START))

    def refresh(self) -> Any:
        return gr.update(choices=self._choices())

    def _choices(self) -> list[tuple[str, str]]:
        return views.model_choices(self._shelf, self._shelf.finders, brief=True)

    def _compare(self, image: object, text: object, names: object) -> Iterator[str]:
        try:
            if not isinstance(names, list) or not 2 <= len(names) <= limits.COMPARED_MODELS:
                raise UsageError(f"Choose from 2 to {limits.COMPARED_MODELS} models to compare.")
            upload, queries = self._service.files.upload(image), read_text(text, Task.FIND)
            searches = [Search(upload, self._shelf.entry(name), queries) for name in names]
        except Exception as error:
            yield views.problem(explain(error))
            return
        cards = {search.entry.name: views.hint("Waiting") for search in searches}
        for search in searches:
            for card in self._card(search):
                cards[search.entry.name] = card
                yield views.side_by_side(cards)

    def _card(self, search: Search) -> Iterator[str]:
        """Each state of one model's card. Its failure costs the others nothing."""
        entry = search.entry
        try:
            self._service.check(search)
            loading = self._shelf.fetch(entry)
            yield from views.until_loaded(loading)
            detector = loading.detector.result()
            yield views.busy(f"Running {entry.name}")
            search = replace(search, left_out=_left_out(detector, search.texts))
            result = self._service.run(search, detector, afresh=True)
            about = views.model_card(self._shelf, entry)
            yield views.compared(result, self._service.threshold(entry)) + about
        except Exception as error:
            yield views.problem(explain(error))


def _left_out(detector: Detector, queries: tuple[str, ...]) -> tuple[str, ...]:
    """A model with fixed classes is compared on those of the queries that it has, if it has any."""
    refusals = {}
    for query in queries if has_only_classes(detector.entry) else ():
        try:
            list(detector.predict_many([], [query]))
        except QueryError as error:
            refusals[query] = error
    if queries and len(refusals) == len(queries):
        raise refusals[queries[0]]
    return tuple(refusals)
