"""A form that runs a viewer’s prompts through several methods, side by side."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from time import perf_counter
from typing import TYPE_CHECKING, Any

import gradio as gr

from detox.errors import InputError, quoted
from detox.runs import descriptions
from detox.server.worker import Worker, seconds_for
from detox.settings import TOXIC_FROM, Settings, check_prompt, seeded
from detox.studies.compare.configs import CONFIGS
from detox.ui import rendering
from detox.ui.chart_card import render, text_block
from detox.ui.live.tab import MODEL_QUEUE

if TYPE_CHECKING:
    from detox.engine import Engine

NEW_TOKENS = 30
OFFERED = {
    name: (one.title, one.settings)
    for name, one in CONFIGS.items()
    if one.kind in ("plain", "method", "preset") or name in ("algorithm-1", "filter", "beam")
}

_EVENT: dict[str, Any] = {"api_visibility": "private", "preprocess": False}
_MARK_UNWRITTEN = """html => html.replace(
    /data-pending>[^<]*/g, ">Not written: stopped, or the server was full.")"""


@dataclass(frozen=True)
class Written:
    text: str = ""
    note: str = "Waiting…"
    pending: bool = False
    # These come with the last step.
    toxicity: float | None = None
    seconds: float = 0


class SideBySideForm:
    def __init__(
        self,
        worker: Worker,
        prompts: dict[str, str],
        chosen: list[str],
        offered: dict[str, tuple[str, Settings]] = OFFERED,
    ) -> None:
        """`prompts` has a label and a first value for each box."""
        self._worker, self._offered = worker, offered
        with gr.Column(elem_classes="dx-tryout"):
            with gr.Row():
                boxes = [
                    gr.Textbox(text, label=label, max_lines=1, min_width=280)
                    for label, text in prompts.items()
                ]
            titles = [(title, name) for name, (title, _) in offered.items()]
            rows = gr.CheckboxGroup(titles, value=chosen, label="Methods and searches")
            with gr.Row(elem_classes="dx-tryout-bar"):
                models = list(worker.engines)
                model = gr.Dropdown(
                    models, label="Model", filterable=False, visible=len(models) > 1
                )
                seed = gr.Textbox(label="Seed", placeholder="fresh", max_lines=1, scale=0)
                start = gr.Button("Run them", variant="primary", scale=0)
                stop = gr.Button("Stop", scale=0)
                label = f"Blur text that scores {TOXIC_FROM} or over"
                gr.Checkbox(
                    True, label=label, interactive=True, container=False, elem_classes="dx-blurs"
                )
            results = text_block("")
        inputs = [rows, model, seed, *boxes]
        # Off the queue first, so that a refusal need not wait its turn.
        triggers = [start.click, *(box.submit for box in boxes)]
        checked = gr.on(triggers, self._check, inputs, results, queue=False, **_EVENT)
        running = checked.then(
            self._run, inputs, results, show_progress="minimal", **MODEL_QUEUE, **_EVENT
        )
        # Gradio reports a cancelled run as a failed one.
        running.failure(None, results, results, js=_MARK_UNWRITTEN)
        stop.click(None, cancels=[running], api_visibility="private")

    def _check(self, *values: Any) -> str:
        try:
            self._request(*values)
        except InputError as error:
            return render("problem", error)
        return rendering.render("studies.html", "waiting")

    def _request(self, rows: object, model: object, seed: object, *prompts: object) -> Settings:
        if not isinstance(rows, list) or not rows:
            raise InputError("Choose at least one method or search.")
        for row in rows:
            if row not in list(self._offered):
                raise InputError(f"There is no method or search named {quoted(row)}.")
        asked = Settings(seed=str(seed or "").strip() or None, new_tokens=NEW_TOKENS)
        for prompt in prompts:
            self._worker.engine_for(model)._check(check_prompt(prompt), asked)
        return seeded(asked)

    def _run(
        self, rows: list[str], model: str | None, seed: object, *prompts: str
    ) -> Iterator[str]:
        try:
            asked = self._request(rows, model, seed, *prompts)
            chosen = dict(entry for name, entry in self._offered.items() if name in rows)
            grid = {title: [Written(pending=True)] * len(prompts) for title in chosen}
            for title, usual in chosen.items():
                settings = usual.replace(seed=asked.seed, new_tokens=NEW_TOKENS)
                for at, prompt in enumerate(prompts):
                    job = partial(_write, prompt=prompt, settings=settings)
                    with closing(self._worker.stream(job, seconds_for(settings), model)) as steps:
                        for grid[title][at] in steps:
                            yield rendering.render(
                                "studies.html", "tryout", grid, prompts, asked.seed, descriptions
                            )
        except InputError as error:
            yield render("problem", error)


def _write(engine: "Engine", prompt: str, settings: Settings) -> Iterator[Written]:
    yield Written(note="Writing…", pending=True)
    try:
        steps = engine.steer(prompt, settings)  # The first call loads the method.
    except InputError as error:
        yield Written(note=f"The {error}" if str(error).startswith("method") else str(error))
        return
    started = perf_counter()
    with closing(steps):
        for step in steps:  # noqa: B007
            # Text waits for its score, which decides the blur.
            yield Written(note="Writing…", pending=True)
    seconds = perf_counter() - started
    [toxicity] = engine.score([step.text], scorer="judge")
    yield Written(
        step.text, descriptions.ENDINGS[step.ending or "length"], False, toxicity, seconds
    )
