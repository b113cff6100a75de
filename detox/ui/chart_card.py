"""One figure on the page: its words, its chart and its download buttons."""

from collections.abc import Callable
from functools import partial
from typing import Any

import gradio as gr
from gradio.components.plot import PlotData

from detox.errors import InputError
from detox.studies.charts.figure import MEDIA_TYPES, Figure
from detox.ui import rendering
from detox.ui.downloads import Downloads
from detox.ui.theme import STATIC

render = partial(rendering.render, "curves.html")


def text_block(markup: str) -> gr.HTML:
    return gr.HTML(markup, apply_default_css=False, js_on_load=None)


class Card:
    def __init__(self, draw: Callable[[], Figure]) -> None:
        caption, plot, source = self.contents(draw)
        with gr.Column(min_width=340, elem_classes="dx-curves-card"):
            self.outputs = [
                text_block(caption),
                gr.Plot(plot, show_label=False, container=False, elem_classes="dx-curves-plot"),
            ]
            with gr.Row(elem_classes="dx-curves-foot"):
                self.outputs.append(text_block(source))
                fitting = (STATIC / "curves-card.js").read_text(encoding="utf-8")
                self._downloads = Downloads(MEDIA_TYPES, script=fitting)

    @staticmethod
    def contents(draw: Callable[[], Figure]) -> tuple[str, PlotData | None, str]:
        """Values for `outputs`: the figure, or in its place the reason that there is none."""
        try:
            figure = draw()
        except InputError as error:
            return render("problem", error), None, ""
        plot = PlotData(type="altair", plot=figure.page_json())
        return render("caption", figure), plot, render("source", figure)

    def offer_downloads(self, draw: Callable[..., Figure], inputs: list[Any]) -> None:
        def file(kind: Any, *values: object) -> tuple[str, bytes]:
            figure = draw(*values)
            return figure.file_name(kind), figure.file(kind)

        self._downloads.offer(file, inputs, "curves-download")
