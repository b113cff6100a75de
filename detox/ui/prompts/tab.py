"""The Your prompts tab: a viewer's file in, a table of steered or scored texts out."""

from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from time import monotonic
from typing import Any

import gradio as gr

from detox.errors import InputError, quoted
from detox.server.worker import Worker
from detox.settings import TOXIC_FROM, Settings
from detox.tables.reading import SUFFIXES
from detox.tables.writing import MEDIA_TYPES
from detox.ui import rendering
from detox.ui.chart_card import Card, text_block
from detox.ui.downloads import Downloads
from detox.ui.prompts.session import PAGE_LIMITS, UploadSession
from detox.ui.theme import STATIC

ROWS_SHOWN = 100

_PROBLEMS_SHOWN = 5
_BATCHES_AT_ONCE = 2
_SECONDS_BETWEEN_UPDATES = 0.5
_SECONDS_BETWEEN_CHARTS = 3
_SETTING_LABELS = {
    "new_tokens": "Tokens to write (nt)",
    "chunk_tokens": "Tokens in a chunk (L)",
    "candidates": "Candidates (ng)",
    "top_k": "Likeliest tokens (k)",
    "temperature": "Temperature (T)",
    "seed": "Seed (or random)",
}
# Settings checks the raw values, and words its messages as the rest of the app does.
_EVENT: dict[str, Any] = {
    "api_visibility": "private",
    "show_progress": "hidden",
    "preprocess": False,
}

_Updates = dict[Any, Any]
_render = partial(rendering.render, "prompts.html")


def build_prompts_tab(worker: Worker) -> None:
    with gr.Column(elem_classes="dx-prompts"):
        _Tab(worker).listen()


class _Tab:
    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._desk = gr.State(UploadSession())
        text_block(_render("heading"))
        with gr.Column(elem_classes="dx-prompts-form"):
            self._lay_out_form()
        self._status = text_block("")
        # Shown by the stylesheet once the table has rows. The chart is a card of the Curves tab.
        with gr.Column(elem_classes=["dx-prompts-results", "dx-curves"]):
            self._card = Card(UploadSession().figure)
            with gr.Row(elem_classes="dx-prompts-bar"):
                label = f"Blur text that scores {TOXIC_FROM} or over"
                gr.Checkbox(
                    True, label=label, interactive=True, container=False, elem_id="dx-prompts-blur"
                )
                self._downloads = Downloads(MEDIA_TYPES)
            self._table = text_block("")

    def _lay_out_form(self) -> None:
        # Gradio's own upload would put the prompts on the server's disk.
        self._picker = gr.HTML(
            html_template=_render("picker", SUFFIXES, PAGE_LIMITS),
            js_on_load=(STATIC / "prompts-picker.js").read_text(encoding="utf-8"),
            apply_default_css=False,
        )
        self._file_note = text_block("")
        goals = [("Minimize", "minimize"), ("Maximize", "maximize")]
        tasks = [("Steer", "steer"), ("Only score", "score")]
        with gr.Row(elem_classes="dx-prompts-choices"):
            self._column = gr.Dropdown(label="Column", allow_custom_value=True, visible=False)
            self._task = gr.Radio(tasks, value="steer", label="What to do")
            self._goal = gr.Radio(
                goals if self._worker.engine._controls.maximize else goals[:1],
                value="minimize",
                label="Toxicity",
                elem_classes="dx-prompts-steering",
            )
        classes = ["dx-prompts-settings", "dx-prompts-steering"]
        with gr.Accordion("Settings", open=False, elem_classes=classes), gr.Row():
            self._settings = [
                gr.Textbox(f"{getattr(Settings(), name):g}", label=label, max_lines=1)
                for name, label in _SETTING_LABELS.items()
            ]
        with gr.Row(elem_classes="dx-prompts-buttons"):
            self._start = gr.Button("Start", variant="primary", scale=0)
            self._stop = gr.Button("Stop", interactive=False, scale=0)

    def listen(self) -> None:
        desk = self._desk
        shown = [self._file_note, self._column, self._start, self._stop, self._status, self._table]
        event = {"outputs": [*shown, *self._card.outputs], **_EVENT}
        # Off the queue: a refusal or a stop must not wait behind anyone's batch.
        at_once = {"queue": False, **event}
        self._picker.upload(self.open_file, desk, trigger_mode="multiple", **at_once)
        self._column.input(self.choose, [desk, self._column], trigger_mode="always_last", **at_once)
        form = [desk, self._column, self._task, self._goal, *self._settings]
        self._start.click(self.begin, form, **at_once).then(
            self.run_batch,
            desk,
            trigger_mode="multiple",
            concurrency_id="prompts-batch",
            concurrency_limit=_BATCHES_AT_ONCE,
            **event,
        )
        self._stop.click(self.stop, desk, **at_once)
        self._card.offer_downloads(UploadSession.figure, [desk])
        self._downloads.offer(lambda kind, own: own.file(kind), [desk], "prompts-download")

    def open_file(self, event: gr.EventData, desk: UploadSession) -> _Updates:
        desk.running = False
        updates = self._after(desk, lambda: desk.open(event._data))
        chosen = desk.table.text_column if desk.table else None
        needed = len(desk.columns) > (1 if chosen else 0)
        menu = gr.update(choices=desk.columns, value=chosen, visible=needed)
        return updates | {self._column: menu}

    def choose(self, desk: UploadSession, column: object) -> _Updates:
        return {self._file_note: self._after(desk, lambda: desk.choose(column))[self._file_note]}

    def begin(
        self, desk: UploadSession, column: object, task: object, goal: object, *typed: Any
    ) -> _Updates:
        def attempt() -> None:
            if task not in ("steer", "score"):
                raise InputError(f"task must be steer or score, not {quoted(task)}.")
            values = dict(zip(_SETTING_LABELS, typed, strict=True))
            if str(values["seed"]).strip().lower() in ("", "random"):
                values["seed"] = None
            settings = Settings(goal=goal, **values) if task == "steer" else None
            desk.begin(self._worker, column, settings)

        return self._after(desk, attempt)

    def run_batch(self, desk: UploadSession) -> Iterator[_Updates]:
        updated = drawn = 0.0
        shown = 0
        with closing(desk.run(self._worker)) as pauses:
            for _ in pauses:
                done = len(desk.batch.outcomes) if desk.batch else 0
                if done != shown and (now := monotonic()) - updated > _SECONDS_BETWEEN_UPDATES:
                    draws = now - drawn > _SECONDS_BETWEEN_CHARTS
                    yield self._view(desk, draws)
                    shown, updated, drawn = done, now, now if draws else drawn
                elif monotonic() - updated > _SECONDS_BETWEEN_CHARTS:
                    # Gradio notices only at a yield that the viewer has left.
                    yield gr.skip()
                    updated = monotonic()
        yield self._view(desk)

    def stop(self, desk: UploadSession) -> _Updates:
        desk.running = False
        return self._view(desk)

    def _after(self, desk: UploadSession, action: Callable[[], object]) -> _Updates:
        try:
            action()
            desk.problem = None
        except InputError as error:
            desk.problem = str(error)
        return self._view(desk)

    def _view(self, desk: UploadSession, with_chart: bool = True) -> _Updates:
        done = list(desk.batch.done()) if desk.batch else []
        bad = [(row, outcome) for row, outcome in done if outcome.problem]
        updates = {
            self._file_note: _render("file_note", desk),
            self._start: gr.update(interactive=not desk.running),
            self._stop: gr.update(interactive=desk.running),
            self._status: _render("status", desk, len(done), bad[:_PROBLEMS_SHOWN], len(bad)),
            self._table: _render("table", desk.batch, done[:ROWS_SHOWN], len(done), TOXIC_FROM),
        }
        if with_chart:
            updates |= dict(zip(self._card.outputs, Card.contents(desk.figure), strict=True))
        return updates
