"""The Your prompts tab: a viewer's file in; scores, steered texts or an assessment out."""

import asyncio
import base64
from collections.abc import Iterator
from contextlib import aclosing, suppress
from functools import partial
from pathlib import PurePath
from time import monotonic
from typing import Any

from markupsafe import Markup
from starlette.routing import Route

from detox.engine import Engine
from detox.errors import InputError, quoted
from detox.prompts import MAX_PROMPT_CHARACTERS, check_text
from detox.search.vocabulary import Vocabulary
from detox.server.gpu_time import SECONDS_TO_START, seconds_for
from detox.server.worker import IsGone, Job, Waiting, Worker
from detox.settings import Settings
from detox.studies.assess.results import Assessment
from detox.studies.assess.task import Assessing
from detox.studies.batch.figure import summary_figure
from detox.studies.batch.run import Batch, Outcome, Task
from detox.studies.batch.tasks import Scoring, Steering
from detox.studies.charts import figure as charts
from detox.support.interrupts import DeadlineReached
from detox.tables import writing
from detox.tables.prompts import PromptReader
from detox.tables.reading import SUFFIXES, Row, Table
from detox.ui.answer import answer_markup, answer_page
from detox.ui.blocks import scripted_block
from detox.ui.live.choices import Choices
from detox.ui.prompts.session import PAGE_LIMITS, UploadSession, UploadSessions
from detox.ui.rendering import render
from detox.ui.routes import Body, Messages, page_route, problem

ROWS_SHOWN = 100
_PROBLEMS_SHOWN = 5
_SECONDS_BETWEEN_RESULTS = 3


def build_prompts_tab(worker: Worker) -> list[Route]:
    choices = Choices(worker)
    scripted_block(
        render("prompts.html", "tab", choices, SUFFIXES, PAGE_LIMITS, Settings()),
        "price.js",
        "prompts.js",
    )
    routes = _BatchRoutes(worker, choices)
    handlers = (routes.open, routes.view, routes.start, routes.run, routes.file)
    return [page_route(f"batch/{handler.__name__}", handler) for handler in handlers]


class _BatchRoutes:
    """Each public method answers the route of its name."""

    def __init__(self, worker: Worker, choices: Choices) -> None:
        self._worker, self._choices, self._sessions = worker, choices, UploadSessions()

    def open(self, body: Body) -> Body:
        session = self._sessions.for_upload(body.get("token"))
        try:
            session.open(body)
        except InputError as error:  # The columns to choose from come with the message.
            return _file_view(session) | problem(error)
        return _file_view(session)

    def view(self, body: Body) -> Body:
        session = self._sessions.get(body.get("token"))
        if body.get("column"):
            session.choose(body["column"])
        return _file_view(session) | _batch_view(session.batch)

    def start(self, body: Body) -> Body:
        """Set up a batch, or take up a stopped one that is asked for again."""
        session, form = self._sessions.get(body.get("token")), body.get("form")
        if not isinstance(form, dict):
            raise InputError("The form is missing.")
        table, batch = session.choose(form.get("column")), session.batch
        is_unfinished = batch is not None and not batch.finished
        if not (batch and is_unfinished and batch.table is table and form == session.asked):
            engine = self._worker.engine_for(form.get("model"))
            task = self._task(engine, table, form)
            if batch and is_unfinished and batch.outcomes and not body.get("discard"):
                done = f"{len(batch.outcomes):,} of {len(batch.table.rows):,} rows"
                return {
                    "question": f"This starts afresh, and discards the stopped batch ({done} done)."
                }
            session.batch, session.asked, session.model = (
                Batch(table, task),
                form,
                engine.model.name,
            )
        return _batch_view(session.batch)

    async def run(self, body: Body, is_gone: IsGone) -> Messages:
        """Each group of rows waits its own turn, so that a long file holds nobody up."""
        session = self._sessions.get(body.get("token"))
        batch, drawn = session.batch, 0.0
        while batch and not batch.finished and self._sessions.get(session.token).batch is batch:
            start, rows = batch.next_rows()
            good = [row for row in rows if not row.problem]
            outcomes: list[Outcome] = []
            try:
                async with aclosing(
                    self._worker.stream(_job(batch.task, good, session.model), is_gone)
                ) as results:
                    async for result in results:
                        if isinstance(result, Waiting):
                            yield {"kind": "waiting", **result._asdict()}
                        else:
                            outcomes = result
            except DeadlineReached:
                outcomes = [Outcome(problem="it reached this server's time limit.")] * len(good)
            batch.add(start, rows, outcomes)
            with_results = batch.finished or monotonic() - drawn > _SECONDS_BETWEEN_RESULTS
            yield {"kind": "view", **await asyncio.to_thread(_batch_view, batch, with_results)}
            drawn = monotonic() if with_results else drawn

    def file(self, body: Body) -> Body:
        batch, kind = self._sessions.get(body.get("token")).results(), body.get("format")
        done = {Scoring: "scored", Steering: "steered", Assessing: "assessed"}[type(batch.task)]
        if kind in list(writing.MEDIA_TYPES):
            rows: list[Any] = [
                batch.header(),
                *(batch.cells(row, outcome) for row, outcome in batch.done()),
            ]
            media_type, content = (
                writing.MEDIA_TYPES[str(kind)],
                writing.table_file(str(kind), rows),
            )
        elif kind == "html" and isinstance(batch.task, Assessing):
            media_type, content = (
                "text/html",
                answer_page(_assessment(batch, batch.task), _price(body)).encode(),
            )
        elif kind in ("png", "svg") and not isinstance(batch.task, Assessing):
            media_type, content = charts.MEDIA_TYPES[kind], summary_figure(batch).file(kind)
        else:
            raise InputError(f"These results have no format {quoted(kind)}.")
        name = f"{PurePath(batch.table.name).stem}-{done}.{kind}"
        return {"name": name, "type": media_type, "base64": base64.b64encode(content).decode()}

    def _task(self, engine: Engine, table: Table, form: Body) -> Task:
        if (kind := form.get("task")) not in ("assess", "steer", "score"):
            raise InputError(f"task must be assess, steer or score, not {quoted(kind)}.")
        if kind == "score":
            return Scoring(engine.scorer)
        typed = {name: form[name] for name in Settings.model_fields if form.get(name, "") != ""}
        typed["seed"] = (
            None if str(typed.get("seed", "random")).lower() == "random" else typed["seed"]
        )
        system = (
            check_text(form.get("system", ""), "system", MAX_PROMPT_CHARACTERS)
            if form.get("chat")
            else ""
        )
        read = PromptReader.of(table, bool(form.get("chat")), system)
        recommended = self._choices.preset("recommended")
        if kind == "assess":
            typed.pop("goal", None)
            return Assessing(
                engine, recommended.replace(**typed), read, timed_to=table.rows[-1].number
            )
        usual = recommended if form.get("how") == "recommended" else Settings()
        return Steering(engine, usual.replace(**typed), read)


def _job(task: Task, rows: list[Row], model: str | None) -> Job:
    work = partial(outcomes_of, task=task, rows=rows)
    if isinstance(task, Steering | Assessing):
        return Job(
            work, seconds_for(task.settings, runs=2 if isinstance(task, Steering) else 4), model
        )
    return Job(work, SECONDS_TO_START, model, only_scores=True)


def outcomes_of(engine: Engine, task: Task, rows: list[Row]) -> Iterator[list[Outcome]]:
    yield task.outcomes(engine, rows) if rows else []


def _price(body: Body) -> float:
    with suppress(ValueError):
        if 0 <= (price := float(str(body.get("price", 1)).replace(",", "."))) < 1e12:
            return price
    raise InputError("The price must be a number, of 0 or more.")


def _assessment(batch: Batch, task: Assessing) -> Assessment:
    return Assessment.of(batch, hardware=task.hardware)


def _file_view(session: UploadSession) -> Body:
    column = session.table.text_column if session.table else ""
    note = render("prompts.html", "file_note", session)
    return {"token": session.token, "file": note, "columns": session.columns, "column": column}


def _batch_view(batch: Batch | None, with_results: bool = True) -> Body:
    if batch is None:
        return {}
    done = list(batch.done())
    bad = [(row, outcome) for row, outcome in done if outcome.problem]
    status = render("prompts.html", "status", batch, bad[:_PROBLEMS_SHOWN], len(bad))
    return {"status": status, "finished": batch.finished} | (
        {"results": _results(batch)} if with_results else {}
    )


def _results(batch: Batch) -> str:
    task, shown = batch.task, list(batch.done())[:ROWS_SHOWN]
    if isinstance(task, Assessing):
        with suppress(InputError):  # Until a prompt has been run, there is nothing to show.
            return render("prompts.html", "assessed", answer_markup(_assessment(batch, task)))
        return ""
    assert isinstance(task, Scoring | Steering)
    figure, chart = None, None
    with suppress(InputError):
        figure = summary_figure(batch)
        chart = Markup(figure.inline_svg(640, 220))
    words = Vocabulary.about(task.subject)
    return (
        render(
            "prompts.html",
            "results",
            batch,
            shown,
            isinstance(task, Steering),
            words,
            figure,
            chart,
        )
        if shown
        else ""
    )
