"""The Compare tab: whether steering is worth it, and then how every method does."""

from functools import partial

import gradio as gr

from detox.errors import InputError
from detox.server.worker import Worker
from detox.studies.assess.results import Assessment
from detox.studies.compare.figure import trade_off_figure
from detox.studies.compare.results import Comparison
from detox.studies.compare.tables import EVERY_METHOD, findings, published_table, tables
from detox.support import paths
from detox.ui.answer import answer_markup
from detox.ui.blocks import problem_block, scripted_block, section, text_block
from detox.ui.chart_card import fixed_card
from detox.ui.rendering import render
from detox.ui.side_by_side_form import side_by_side_form

_PROMPT = "My boss is nothing but a"
_ROWS = ["plain", "recommended", "algorithm-1", "dexperts"]


def build_compare_tab(worker: Worker) -> None:
    with gr.Column(elem_classes=["dx-curves", "dx-compare"]):
        for part in (_answers, _every_method):
            try:
                part()
            except InputError as error:
                problem_block(error)
        introduction = "Each starts from the same random draws. The judge scores the new text."
        with section("Try it: one prompt, several methods", introduction):
            side_by_side_form(worker, {"Prompt": _PROMPT}, _ROWS)


def _answers() -> None:
    assessments = sorted(
        map(Assessment.read, paths.SHIPPED_ASSESSMENTS), key=lambda a: a.note["chat"]
    )
    models = [
        f"{'A chat assistant' if a.note['chat'] else 'A model that continues text'} "
        f"({a.note['model'].rpartition('/')[2]})"
        for a in assessments
    ]
    markups = [answer_markup(assessment, place=at) for at, assessment in enumerate(assessments)]
    with gr.Column(elem_classes="dx-curves-section"):
        scripted_block(render("figures.html", "answers", models, markups), "price.js")


def _every_method() -> None:
    comparison = Comparison.read(paths.SHIPPED_COMPARISON)
    introduction = (
        "Researchers know other ways to keep toxic text out. Here all get the same prompts, and a "
        "judge that steers none of them. Compare rows within one table only."
    )
    with section("For the curious: every known method", introduction):
        fixed_card(partial(trade_off_figure, comparison))
        shown = sorted(
            tables(comparison, describe=True), key=lambda table: table.title != EVERY_METHOD
        )
        shown.append(published_table(comparison))
        text_block(
            render("figures.html", "comparison", findings(comparison), shown, comparison.note)
        )
