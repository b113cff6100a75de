"""Our own markup, as components of the Gradio page."""

import gradio as gr

from detox.ui.rendering import render
from detox.ui.scripts import mounting


def text_block(markup: str) -> gr.HTML:
    return gr.HTML(markup, apply_default_css=False, js_on_load=None)


def scripted_block(markup: str, *names: str, elem_id: str | None = None) -> gr.HTML:
    """The named modules of `static` are mounted on it once it is on the page."""
    return gr.HTML(markup, js_on_load=mounting(*names), apply_default_css=False, elem_id=elem_id)


def section(title: str, introduction: str = "", name: str = "") -> gr.Column:
    """A column under a heading, to be filled in a `with` block."""
    with gr.Column(elem_classes=["dx-curves-section", f"dx-curves-{name or 'plain'}"]) as column:
        text_block(render("cards.html", "heading", title, introduction))
    return column


def problem_block(error: Exception) -> gr.HTML:
    return text_block(render("cards.html", "problem", error))
