"""The Live tab. The browser holds the runs and paces them; the server only answers requests."""

import asyncio
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import aclosing
from functools import partial
from typing import NamedTuple

from starlette.routing import Route

from detox.engine import Engine
from detox.errors import InputError
from detox.prompts import MAX_TEXT_CHARACTERS, check_prompt, check_text
from detox.records import Run
from detox.runs import alternatives, saved
from detox.runs.withholding import redacted, why_not_shown
from detox.scorers.explain import Word, explain
from detox.server.gpu_time import seconds_for
from detox.server.worker import IsGone, Job, Waiting, Worker
from detox.settings import Settings
from detox.support.interrupts import DeadlineReached
from detox.ui.live.choices import Choices
from detox.ui.live.examples import load_examples
from detox.ui.live.export import replay_page
from detox.ui.live.feed import Feed
from detox.ui.rendering import STAGE_SCRIPTS, render, scripts
from detox.ui.routes import Body, Messages, in_form_words, page_route
from detox.ui.wording.runs import RunDescription

_SCRIPTS = (*STAGE_SCRIPTS, "menus.js", "form.js", "session.js", "sharing.js", "live.js")


def build_live_tab(worker: Worker) -> list[Route]:
    live = _LiveRoutes(worker)
    opening = live.example({"example": 0, "view": "minimize"}) if live.examples else None
    markup = render(
        "live.html", "live", Choices(worker), live.examples, Settings(), json.dumps(opening)
    )
    import gradio as gr

    script = scripts("live-server.js", *_SCRIPTS)
    gr.HTML(markup, js_on_load=script, apply_default_css=False, elem_id="dx-live")
    handlers = (live.run, live.explain, live.example, live.open, live.save, live.export)
    return [page_route(handler.__name__, handler) for handler in handlers]


class _Plan(NamedTuple):
    """A checked request: its job, the lanes that it will fill, and what it leaves out."""

    job: Job
    lanes: list[int]
    notes: Sequence[str] = ()
    resumed: dict[int, Run] | None = None


class _LiveRoutes:
    """Each public method answers the route of its name."""

    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        has_a_chat_model = any(engine.model.is_chat for engine in worker.engines.values())
        self.examples = load_examples(worker.controls, has_a_chat_model)

    async def run(self, body: Body, is_gone: IsGone) -> Messages:
        plan = await asyncio.to_thread(self._plan, body)
        runs = dict(plan.resumed or {})
        feed = Feed({lane: len(run.steps) for lane, run in runs.items()})
        is_loading = not self._worker.engine_for(plan.job.model).model.is_loaded
        yield {
            "kind": "accepted",
            "lanes": plan.lanes,
            "notes": plan.notes,
            "isLoading": is_loading,
        }
        try:
            async with aclosing(self._worker.stream(plan.job, is_gone)) as results:
                async for result in results:
                    if isinstance(result, Waiting):
                        yield {"kind": "waiting", **result._asdict()}
                        continue
                    lane, runs[lane] = result
                    for message in await asyncio.to_thread(list, feed.news(lane, runs[lane])):
                        yield message
        except DeadlineReached:
            if not runs:
                raise self._worker.out_of_time() from None
            for lane, run in runs.items():
                for message in feed.news(lane, run.model_copy(update={"interrupted": "deadline"})):
                    yield message

    async def explain(self, body: Body, is_gone: IsGone) -> str:
        text = check_text(body.get("text"), "text", MAX_TEXT_CHARACTERS)
        work = partial(explanation, text=text, settings=_settings(body))
        words = await self._worker.result(Job(work, only_scores=True), is_gone)
        return render("run.html", "explanation", words)

    def example(self, body: Body) -> Body:
        index, view = body.get("example"), body.get("view")
        if not isinstance(index, int) or index not in range(len(self.examples)):
            raise InputError("There is no such example.")
        example = self.examples[index]
        runs = [run for kind, run in example.runs.items() if view in (kind, "together")]
        # An example of the guard has no maximized run.
        return self._shown(runs or [example.first])

    def open(self, body: Body) -> Body:
        return self._shown(_runs_in(body))

    def save(self, body: Body) -> str:
        return saved.dumps(_runs_in(body))

    def export(self, body: Body) -> str:
        return replay_page(_runs_in(body))

    def _shown(self, runs: list[Run]) -> Body:
        """Recorded runs, less what the host does not allow, with a note of what is missing."""
        controls = self._worker.controls
        reasons = [why_not_shown(run, controls) for run in runs]
        pairs = list(zip(runs, reasons, strict=True))
        notes = [f"“{RunDescription(run).title}” is not shown: {why}." for run, why in pairs if why]
        if all(reasons):
            raise InputError(" ".join(notes))
        return {
            "feed": Feed.of([redacted(run, controls) for run, why in pairs if not why]),
            "notes": notes,
        }

    def _plan(self, body: Body) -> _Plan:
        if body.get("mode") in ("branch", "resume"):
            return self._plan_from_records(body)
        engine, prompt = (
            self._worker.engine_for(body.get("model")),
            check_prompt(body.get("prompt")),
        )
        settings, model = engine.check(prompt, _settings(body)), engine.model.name
        if body.get("mode") != "together":
            choices = re.findall(r"(\d{1,4}):(\d{1,4})", str(body.get("choices", "")))
            work = partial(
                alternatives.with_choices,
                prompt=prompt,
                settings=settings,
                choices={int(s): int(c) for s, c in choices},
            )
            return _Plan(Job(work, seconds_for(settings), model), [0])
        reason = alternatives.why_not_maximized(engine, settings)
        notes = [f"“Maximized” is left out. {in_form_words(reason)}"] if reason else []
        work = partial(alternatives.side_by_side, prompt=prompt, settings=settings)
        return _Plan(
            Job(work, seconds_for(settings, runs=3), model), [0, 1, 2][: 3 - len(notes)], notes
        )

    def _plan_from_records(self, body: Body) -> _Plan:
        runs, lanes = _runs_in(body), body.get("lanes")
        if not isinstance(lanes, list) or [type(lane) for lane in lanes] != [int] * len(runs):
            raise InputError("lanes must have a number for each run.")
        if max(lanes) >= saved.MAX_RUNS:
            raise InputError(f"A page holds at most {saved.MAX_RUNS} runs. Generate a new one.")
        # A run of another model gets the default one's refusal, which says what to do.
        engine = self._worker.engines.get(runs[0].model, self._worker.engine)
        job = partial(
            Job, gpu_seconds=seconds_for(runs[0].settings, len(runs)), model=engine.model.name
        )
        for run in runs:
            alternatives.check_continuable(engine, run)
        if body["mode"] == "resume":
            resumed = dict(zip(lanes, runs, strict=True))
            return _Plan(job(partial(alternatives.resume, runs=resumed)), lanes, resumed=resumed)
        step, candidate = body.get("step"), body.get("candidate")
        if not (isinstance(step, int) and isinstance(candidate, int)):
            raise InputError("That candidate is not part of this run.")
        alternatives.check_choice(engine, runs[0], step, candidate)
        return _Plan(
            job(
                partial(
                    alternatives.what_if, run=runs[0], step=step, candidate=candidate, lane=lanes[0]
                )
            ),
            lanes[:1],
        )


def _settings(body: Body) -> Settings:
    fields = body.get("settings")
    return Settings(**fields) if isinstance(fields, dict) else Settings()


def _runs_in(body: Body) -> list[Run]:
    return saved.loads(str(body.get("saved")), str(body.get("name", "The run")))


def explanation(engine: Engine, text: str, settings: Settings) -> Iterator[list[Word]]:
    yield explain(engine.scorer_for(settings), text, settings.attribute)
