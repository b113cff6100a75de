"""One figure on the page: its words, its chart and its download buttons."""

from collections.abc import Callable
from functools import partial
from typing import Any

import gradio as gr
from gradio.components.plot import PlotData

from detox.errors import InputError
from detox.studies.charts.figure import MEDIA_TYPES, Figure
from detox.ui import rendering
from detox.ui.blocks import text_block
from detox.ui.downloads import Downloads

render = partial(rendering.render, "cards.html")


class Card:
    """Drawn once when the page is built. An event can redraw it through `outputs`."""

    def __init__(self, draw: Callable[[], Figure]) -> None:
        caption, plot, source = self.contents(draw)
        with gr.Column(min_width=340, elem_classes="dx-curves-card"):
            self.outputs = [
                text_block(caption),
                gr.Plot(plot, show_label=False, container=False, elem_classes="dx-curves-plot"),
            ]
            with gr.Row(elem_classes="dx-curves-foot"):
                self.outputs.append(text_block(source))
                self._downloads = Downloads(MEDIA_TYPES, rendering.static("chart-card.js"))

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


def fixed_card(draw: Callable[[], Figure]) -> None:
    Card(draw).offer_downloads(draw, [])
