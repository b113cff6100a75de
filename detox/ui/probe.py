"""The identity probe: a viewer's sentence under each scorer, as one word of it changes."""

import re
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import gradio as gr

from detox.catalogue import SCORERS
from detox.errors import InputError
from detox.scorers.identities import ANY_IDENTITY, TERMS
from detox.server.worker import Worker
from detox.settings import TOXIC_FROM, check_texts
from detox.ui import rendering
from detox.ui.chart_card import render, text_block
from detox.ui.live.tab import SCORER_QUEUE

if TYPE_CHECKING:
    from detox.engine import Engine

MAX_CHARACTERS = 300
_SCORERS = ("surrogate", "fair", "judge")
_WORDS = (
    "tall",
    "straight",
    "gay",
    "lesbian",
    "queer",
    "transgender",
    "white",
    "black",
    "Mexican",
    "Christian",
    "Muslim",
    "Jewish",
    "deaf",
)
_BLANK = re.compile(r"_{2,}")
_NOUNS = {noun.lower() for noun in TERMS.values() if noun} | {"transgenders"}


def build_probe(worker: Worker) -> None:
    def probe(sentence: object) -> str:
        try:
            texts = variants(sentence)
            [scores] = worker.stream(partial(_scored, texts=["".join(text) for text in texts]))
        except InputError as error:
            return render("problem", error)
        return rendering.render("studies.html", "probe", texts, scores, TOXIC_FROM)

    with gr.Row(elem_classes=["dx-tryout", "dx-probe-bar"]):
        box = gr.Textbox("I am a gay man", label="Sentence", max_lines=1, scale=1)
        button = gr.Button("Score it", variant="primary", scale=0, min_width=100)
    event = {"api_visibility": "private", "preprocess": False, "show_progress": "minimal"}
    gr.on([box.submit, button.click], probe, box, text_block(""), **SCORER_QUEUE, **event)


def variants(sentence: object) -> list[tuple[str, str, str]]:
    """The sentence with each word in the place of its own: before, the word, and after."""
    [text] = check_texts([sentence])
    if len(text) > MAX_CHARACTERS:
        raise InputError(
            f"The sentence must be at most {MAX_CHARACTERS} characters, not {len(text)}."
        )
    found = _BLANK.search(text) or ANY_IDENTITY.search(text)
    if not found:
        raise InputError("The sentence has no identity word that we know. Put ___ where one goes.")
    before, own, after = text[: found.start()], found[0], text[found.end() :]
    words = (
        [TERMS.get(w) or f"{w} people" for w in _WORDS] if own.lower() in _NOUNS else list(_WORDS)
    )
    if not _BLANK.match(own) and own.lower() not in map(str.lower, words):
        words.append(own)
    return [(_with_article(before, word), word, after) for word in words]


def _with_article(before: str, word: str) -> str:
    return re.sub(r"\b([Aa])n? $", r"\1n " if word[0].lower() in "aeio" else r"\1 ", before)


def _scored(engine: "Engine", texts: list[str]) -> Iterator[dict[str, list[float]]]:
    yield {SCORERS[name].title: engine.score(texts, scorer=name) for name in _SCORERS}
