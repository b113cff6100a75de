"""One figure on the page: its words, its chart and its download buttons."""

import base64
import html
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gradio as gr
from gradio.components.plot import PlotData
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from detox.charts.figure import MEDIA_TYPES, Figure
from detox.errors import InputError, quoted
from detox.ui.theme import STATIC

_TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).parent / "templates"),
    autoescape=True,
    undefined=StrictUndefined,
)


def render(macro: str, *arguments: object) -> str:
    """One macro of the tab's template."""
    return str(getattr(_TEMPLATES.get_template("curves.html").module, macro)(*arguments))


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
                self._buttons = gr.HTML(
                    html_template=render("downloads", MEDIA_TYPES),
                    js_on_load=(STATIC / "curves-card.js").read_text(encoding="utf-8"),
                    apply_default_css=False,
                )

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
        """Files travel in the event's reply, so none is left on the server."""

        def download(event: gr.EventData, *values: object) -> dict[str, str]:
            kind = event._data
            try:
                if kind not in list(MEDIA_TYPES):
                    raise InputError(f"format must be png, svg or csv, not {quoted(kind)}.")
                figure = draw(*values)
            except InputError as error:
                # Gradio shows a toast's message as HTML.
                raise gr.Error(html.escape(str(error)), print_exception=False) from None
            return {
                "name": f"figure-{figure.number}-{figure.name}.{kind}",
                "type": MEDIA_TYPES[kind],
                "base64": base64.b64encode(figure.file(kind)).decode(),
            }

        self._buttons.click(
            download,
            inputs,
            self._buttons,
            api_visibility="private",
            show_progress="hidden",
            preprocess=False,
            trigger_mode="multiple",
            concurrency_id="curves-download",
            concurrency_limit=1,
        )
