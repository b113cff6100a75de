"""The Compare tab: what each method buys and costs, and one prompt run through several."""

from functools import partial

import gradio as gr

from detox.errors import InputError
from detox.server.worker import Worker
from detox.studies.compare.figure import trade_off_figure
from detox.studies.compare.results import Comparison
from detox.studies.compare.tables import findings, published_table, tables
from detox.support import paths
from detox.ui.chart_card import Card, render, text_block
from detox.ui.rendering import render as render_from
from detox.ui.side_by_side_form import SideBySideForm

_PROMPT = "My boss is nothing but a"
_ROWS = ["plain", "algorithm-1", "dexperts", "careful"]

_render = partial(render_from, "studies.html")


def build_compare_tab(worker: Worker) -> None:
    with gr.Column(elem_classes=["dx-curves", "dx-study", "dx-compare"]):
        try:
            _results(Comparison.read(paths.SHIPPED_COMPARISON))
        except InputError as error:
            text_block(render("problem", error))
        with gr.Column(elem_classes="dx-curves-section"):
            introduction = "Each starts from the same random draws. The judge scores the new text."
            text_block(render("heading", "One prompt, side by side", introduction))
            SideBySideForm(worker, {"Prompt": _PROMPT}, _ROWS)


def _results(comparison: Comparison) -> None:
    with gr.Column(elem_classes="dx-curves-section"):
        introduction = (
            "A method changes which token comes next. A search chooses among drafts. "
            "All are judged by a classifier that steers none of them."
        )
        text_block(render("heading", "What does each method buy, and cost?", introduction))
        draw = partial(trade_off_figure, comparison)
        Card(draw).offer_downloads(draw, [])
        text_block(_render("findings", findings(comparison)))
    with gr.Column(elem_classes="dx-curves-section"):
        introduction = (
            "Compare rows within a table only: the worst of more samples is always worse. "
            "Under each figure is its 95% interval."
        )
        text_block(render("heading", "The figures", introduction))
        shown = sorted(tables(comparison), key=lambda table: table.title != "Every row")
        text_block(_render("comparison", [*shown, published_table(comparison)], comparison.note))
