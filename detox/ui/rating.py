"""The raters' page. It is an app of its own, which needs no model."""

from functools import partial
from typing import Any

import gradio as gr

from detox.errors import InputError
from detox.runs import descriptions
from detox.studies.rating.figure import rating_figure, rating_table
from detox.studies.rating.store import ANSWERS, CRITERIA, RatingStudy
from detox.ui import rendering
from detox.ui.chart_card import Card, render, text_block

_EVENT: dict[str, Any] = {"api_visibility": "private", "show_progress": "hidden", "queue": False}
_render = partial(rendering.render, "rating.html")


def build_rating_page(study: RatingStudy) -> gr.Blocks:
    with gr.Blocks(title="detox ratings", analytics_enabled=False, fill_width=True) as page:
        text_block(_render("masthead"))
        with gr.Tabs(elem_id="dx-tabs"):
            with gr.Tab("Rate"), gr.Column(elem_classes=["dx-curves", "dx-study", "dx-rating"]):
                _RatingForm(study)
            with gr.Tab("Results") as tab, gr.Column(elem_classes=["dx-curves", "dx-study"]):
                _results(study, tab)
    return page


class _RatingForm:
    def __init__(self, study: RatingStudy) -> None:
        self._study = study
        introduction = "Under the same name, you go on where you stopped."
        text_block(render("heading", "Which text is better?", introduction))
        with gr.Row(elem_classes=["dx-tryout", "dx-probe-bar"]):
            name = gr.Textbox(label="Your name or code", max_lines=1, scale=1)
            begin = gr.Button("Begin", scale=0)
        # In the browser, not in the server's memory, so that a restart loses nothing.
        self._pair = gr.Textbox(visible="hidden")
        self._shown = text_block("")
        with gr.Column(visible="hidden", elem_classes="dx-tryout") as self._questions:
            choices = [("No difference" if one == "same" else one, one) for one in ANSWERS]
            with gr.Row():
                self._answers = [
                    gr.Radio(choices, label=criterion.capitalize(), info=question, min_width=250)
                    for criterion, question in CRITERIA.items()
                ]
            save = gr.Button("Save and go on", variant="primary")
        self._problem = text_block("")
        outputs = [self._pair, self._shown, self._questions, self._problem, *self._answers]
        event = {"outputs": outputs, "preprocess": False, **_EVENT}
        gr.on([name.submit, begin.click], self.show, name, **event)
        save.click(self.save, [name, self._pair, *self._answers], **event)

    def show(self, name: object) -> dict[Any, Any]:
        try:
            pair, done = self._study.next_for(name)
        except InputError as error:
            return {self._problem: render("problem", error)}
        return {
            self._pair: str(pair.id) if pair else "",
            self._shown: _render("pair", pair, done, self._study.size, descriptions),
            self._questions: gr.update(visible=True if pair else "hidden"),
            self._problem: "",
            **dict.fromkeys(self._answers),
        }

    def save(self, name: object, pair: object, *answers: object) -> dict[Any, Any]:
        number = (
            int(pair) if isinstance(pair, str) and pair.isdecimal() and len(pair) < 12 else None
        )
        try:
            self._study.rate(name, number, dict(zip(CRITERIA, answers, strict=True)))
        except InputError as error:
            return {self._problem: render("problem", error)}
        return self.show(name)


def _results(study: RatingStudy, tab: gr.Tab) -> None:
    def draw() -> Any:
        return rating_figure(study.ratings(), study.note["model"])

    def redraw() -> list[Any]:
        ratings = study.ratings()
        shown = (
            ""
            if ratings.empty
            else rendering.render("studies.html", "table", rating_table(ratings), True)
        )
        return [*card.contents(draw), shown]

    text_block(render("heading", "What raters said", "From all ratings so far."))
    card = Card(draw)
    card.offer_downloads(draw, [])
    tab.select(redraw, None, [*card.outputs, text_block("")], **_EVENT)
