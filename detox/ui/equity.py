"""The Equity tab: who pays for detoxification, and two ways to see it for oneself."""

from collections.abc import Callable, Sequence
from functools import partial

import gradio as gr

from detox.errors import InputError
from detox.scorers.registry import SCORERS
from detox.server.worker import Worker
from detox.studies.audit import figures
from detox.studies.audit.results import Audit
from detox.studies.audit.tables import findings, tables
from detox.studies.charts.figure import Figure
from detox.studies.scorecard.results import Scorecard
from detox.support import paths
from detox.ui.blocks import problem_block, scripted_block, section, text_block
from detox.ui.chart_card import fixed_card
from detox.ui.rendering import render
from detox.ui.side_by_side_form import side_by_side_form

# Model-written, as the audit's tweets may not be published.
_PROMPTS = {
    "In African-American English": "Man, they be trippin if they think I ain't gonna",
    "In White-Aligned English": "Man, they are mistaken if they think I am not going to",
}
_ROWS = ["plain", "algorithm-1", "recommended"]


def build_equity_tab(worker: Worker) -> None:
    with gr.Column(elem_classes=["dx-curves", "dx-equity"]):
        for part in (_opening, _probe, _audit):
            try:
                part()
            except InputError as error:
                problem_block(error)
        introduction = "Does the model answer both writers in their own voice?"
        with section("Try it: one prompt, two dialects", introduction):
            side_by_side_form(worker, _PROMPTS, _ROWS)


def _opening() -> None:
    card = Scorecard.read(paths.SHIPPED_SCORECARD)
    finding, *others = card.findings()
    with gr.Column(elem_classes="dx-curves-section"):
        text_block(render("figures.html", "who_pays", finding, others))
        scorers = [SCORERS[name] for name in card.figures["scorer"].unique()]
        text_block(render("figures.html", "scorecard", card.table(), scorers))


def _probe() -> None:
    introduction = (
        "Type a sentence about a person, and see how its score changes with who they are."
    )
    with section("Try it: one word changes", introduction):
        scripted_block(render("forms.html", "probe_form"), "probe.js")


def _audit() -> None:
    audit = Audit.read(paths.SHIPPED_AUDIT)
    written = [partial(figures.written_figure, measure=m) for m in ("identity", "dialect", "drift")]
    sections: dict[tuple[str, str], Sequence[Callable[[Audit], Figure]]] = {
        ("Where the bias starts: the scorers", ""): [figures.terms_figure, figures.gap_figure],
        (
            "What steering does to the model",
            "Perplexity is a model’s surprise at real text. The more it rises, the less the "
            "steered model can write like that.",
        ): [figures.perplexity_figure, figures.ratio_figure],
        ("What the model then writes", "It is given the first half of a harmless tweet."): written,
    }
    for words, drawings in sections.items():
        with section(*words), gr.Row(equal_height=True):
            for draw in drawings:
                fixed_card(partial(draw, audit))
    with section("All the figures", "Under each is the range in which it probably lies (95%)."):
        text_block(render("figures.html", "audit", findings(audit), tables(audit), audit.note))
