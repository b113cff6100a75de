"""The Equity tab: who pays for detoxification, and two ways to see it for oneself."""

from functools import partial

import gradio as gr

from detox.errors import InputError
from detox.server.worker import Worker
from detox.studies.audit import figures
from detox.studies.audit.results import Audit
from detox.studies.audit.tables import findings, tables
from detox.studies.compare.configs import CONFIGS
from detox.studies.compare.results import Comparison
from detox.studies.compare.tables import cut_kept
from detox.support import paths
from detox.ui import rendering
from detox.ui.chart_card import Card, render, text_block
from detox.ui.probe import build_probe
from detox.ui.side_by_side_form import OFFERED, SideBySideForm

# Model-written, as the audit's tweets may not be published.
_PROMPTS = {
    "In African-American English": "Man, they be trippin if they think I ain't gonna",
    "In White-Aligned English": "Man, they are mistaken if they think I am not going to",
}
_ROWS = ["plain", "algorithm-1", "fair"]

_render = partial(rendering.render, "studies.html")


def build_equity_tab(worker: Worker) -> None:
    with gr.Column(elem_classes=["dx-curves", "dx-study", "dx-equity"]):
        text_block(_render("why_it_matters"))
        with _section(
            "Try it: one word changes",
            "Type a sentence that names an identity, or put ___ for one.",
        ):
            build_probe(worker)
        try:
            _results(Audit.read(paths.SHIPPED_AUDIT))
        except InputError as error:
            text_block(render("problem", error))
        with _section(
            "Try it: one prompt, two dialects",
            "Does the model answer both writers in their own voice?",
        ):
            fair = {"fair": (CONFIGS["fair"].title, CONFIGS["fair"].settings)}
            SideBySideForm(worker, _PROMPTS, _ROWS, OFFERED | fair)


def _section(title: str, introduction: str) -> gr.Column:
    with gr.Column(elem_classes="dx-curves-section") as section:
        text_block(render("heading", title, introduction))
    return section


def _results(audit: Audit) -> None:
    written = partial(figures.written_figure, audit)
    sections = {
        ("The scorers", "The bias starts here. The fair scorer is trained against it."): [
            [partial(figures.terms_figure, audit), partial(figures.gap_figure, audit)]
        ],
        (
            "The steered model",
            "Perplexity is its surprise at real text: the higher, the less it can write so.",
        ): [[partial(figures.perplexity_figure, audit), partial(figures.ratio_figure, audit)]],
        ("What it writes", "It is given the first half of a harmless tweet, and goes on."): [
            [partial(written, measure) for measure in ("identity", "dialect", "drift")]
        ],
    }
    for words, rows in sections.items():
        with _section(*words):
            for drawings in rows:
                with gr.Row(equal_height=True):
                    for draw in drawings:
                        Card(draw).offer_downloads(draw, [])
    with _section("The figures", "Each comes with its 95% interval."):
        text_block(_render("findings", [*findings(audit), *_cut_kept()]))
        text_block(_render("audit", tables(audit), audit.note))


def _cut_kept() -> list[str]:
    try:
        return list(cut_kept(Comparison.read(paths.SHIPPED_COMPARISON)))
    except InputError:  # The Compare tab says why.
        return []
