"""The Live tab. The browser holds the runs and paces them; the server only answers requests."""

import json
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING, Any

import gradio as gr

from detox.errors import InputError
from detox.records import Run
from detox.runs import alternatives, saved
from detox.scorers.explain import Word, explain
from detox.server.worker import Worker, seconds_for
from detox.settings import Settings, check_texts
from detox.ui.live.choices import Choices
from detox.ui.live.examples import load_examples
from detox.ui.live.export import replay_page
from detox.ui.live.feed import Feed
from detox.ui.rendering import STAGE_SCRIPTS, render, scripts

if TYPE_CHECKING:
    from detox.engine import Engine

# Live runs and /steer wait in one queue.
MODEL_QUEUE: dict[str, Any] = {"concurrency_id": "model", "concurrency_limit": 1}
SCORER_QUEUE: dict[str, Any] = {"concurrency_id": "scorer", "concurrency_limit": 1}
_PRIVATE: dict[str, Any] = {"api_visibility": "private", "trigger_mode": "multiple"}
_SCRIPTS = (*STAGE_SCRIPTS, "server.js", "menus.js", "form.js", "live.js")

_Request = dict[str, Any]


def build_live_tab(worker: Worker, latest_run: gr.State) -> None:
    live = _Live(worker)
    engine = worker.engine
    opening = Feed.of([live.examples[0]["minimize"]]).text if live.examples else ""
    page = gr.HTML(
        render(
            "live.html",
            "live",
            engine._about(),
            Choices(worker),
            live.examples,
            Settings(),
            opening,
        ),
        js_on_load=scripts(*_SCRIPTS),
        apply_default_css=False,
        elem_id="dx-live",
    )
    runs, answers = _inbox("dx-runs"), _inbox("dx-answers")

    def stream(event: gr.EventData) -> Iterator[tuple[str, Any]]:
        yield from live.steer(_request(event))

    # The inbox's progress note is where the page reads its place in the queue.
    running = page.submit(
        stream, None, [runs, latest_run], show_progress="minimal", **MODEL_QUEUE, **_PRIVATE
    )
    running.failure(None, js="() => { dispatchEvent(new Event('dx-failed')); }")
    page.stop(None, cancels=[running], api_visibility="private")
    quietly = {"outputs": answers, "show_progress": "hidden", **_PRIVATE}
    page.select(_answering(live.explain), **SCORER_QUEUE, **quietly)
    # These need no model, so a full queue must not hold them up.
    page.apply(_answering(live.without_the_model), queue=False, **quietly)


def _inbox(name: str) -> gr.HTML:
    """An unseen output, whose every value goes to the page's script."""
    news = f"new CustomEvent('{name}', {{detail: props.value}})"
    return gr.HTML(
        html_template="",
        js_on_load=f"watch('value', () => dispatchEvent({news}));",
        elem_id=name,
        elem_classes="dx-inbox",
    )


def _request(event: gr.EventData) -> _Request:
    return event._data if isinstance(event._data, dict) else {}


def _answering(answer: Callable[[_Request], str]) -> Callable[[gr.EventData], str]:
    def respond(event: gr.EventData) -> str:
        request = _request(event)
        try:
            reply = {"answer": answer(request)}
        except InputError as error:
            reply = {"problem": str(error)}
        # Gradio would log a warning about the script in an export, taking the reply for markup.
        return json.dumps({"id": request.get("id"), **reply}).replace("<script", "\\u003cscript")

    return respond


class _Live:
    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self.examples = load_examples(worker.engine._controls)

    def steer(self, request: _Request) -> Iterator[tuple[str, Any]]:
        feed = Feed(request.get("id"))
        try:
            with closing(self._worker.stream(*self._job(request))) as lanes:
                for index, (lane, run) in enumerate(lanes):
                    if index == 0:
                        followed = lane
                    # The Curves tab needs only scores, so the server keeps no text.
                    scores = run.model_copy(update={"prompt": "", "steps": ()})
                    # Another scorer's scale is not that of the curves.
                    marked = lane == followed and run.scorer == self._worker.engine._scorer.name
                    yield feed.add(lane, run).text, scores if marked else gr.skip()
            yield feed.say("done").text, gr.skip()
        except InputError as error:
            yield feed.say("problem", message=str(error)).text, gr.skip()

    def _job(
        self, request: _Request
    ) -> tuple[Callable[["Engine"], alternatives.Lanes], int, str | None]:
        if request.get("mode") == "branch":
            [run, *_] = _runs_in(request)
            step, candidate, lane = (request.get(name) for name in ("step", "candidate", "lane"))
            if not (isinstance(step, int) and isinstance(candidate, int) and isinstance(lane, int)):
                raise InputError("That candidate is not part of this run.")
            if lane >= saved.MAX_RUNS:
                raise InputError(f"A page holds at most {saved.MAX_RUNS} runs. Generate a new one.")
            choice = partial(
                alternatives.what_if, run=run, step=step, candidate=candidate, lane=lane
            )
            # A run of another model gets the default one's refusal, which says what to do.
            model = run.model if run.model in self._worker.engines else None
            return choice, seconds_for(run.settings), model
        fields = request.get("settings")
        prompt = request.get("prompt", "")
        settings = Settings(**fields) if isinstance(fields, dict) else Settings()
        settings = self._worker.engine_for(request.get("model"))._check(prompt, settings)
        together = request.get("mode") == "together"
        job = alternatives.side_by_side if together else alternatives.alone
        seconds = seconds_for(settings, runs=3 if together else 1)
        return partial(job, prompt=prompt, settings=settings), seconds, request.get("model")

    def explain(self, request: _Request) -> str:
        [text] = check_texts([request.get("text")])
        settings = Settings(attribute=request.get("attribute"), scorer=request.get("scorer"))
        [words] = self._worker.stream(partial(_explained, text=text, settings=settings))
        return render("run.html", "explanation", words)

    def without_the_model(self, request: _Request) -> str:
        match request.get("action"):
            case "check":
                self._job(request)
                return ""
            case "example":
                return Feed.of(self._example(request.get("example"), request.get("view"))).text
            case "open":
                return Feed.of(_runs_in(request)).text
            case "save":
                return saved.dumps(_runs_in(request))
            case "export":
                return replay_page(_runs_in(request))
        raise InputError("action must be check, example, open, save or export.")

    def _example(self, index: object, view: object) -> list[Run]:
        if not isinstance(index, int) or index not in range(len(self.examples)):
            raise InputError("There is no such example.")
        runs = [run for kind, run in self.examples[index].items() if view in (kind, "together")]
        if not runs:
            raise InputError("The host does not show that recording. Press Generate for a new run.")
        return runs


def _runs_in(request: _Request) -> list[Run]:
    return saved.loads(str(request.get("saved")), str(request.get("name", "The run")))


def _explained(engine: "Engine", text: str, settings: Settings) -> Iterator[list[Word]]:
    yield explain(engine, text, settings.attribute, settings.scorer)
