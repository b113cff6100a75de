"""The routes `/steer` and `/score`, which `gradio_client` calls."""

import asyncio
import math
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator
from contextlib import aclosing, contextmanager
from functools import partial
from inspect import Parameter, signature
from time import monotonic
from typing import Any

import gradio as gr

from detox.core import saved_runs
from detox.core.engine import Engine, check_run
from detox.core.errors import InputError
from detox.core.prompts import check_prompt
from detox.core.records import Run
from detox.core.serving.worker import IsGone, Job, Waiting, Worker
from detox.core.settings import Settings
from detox.core.support.interrupts import DeadlineReached, Stopped
from detox.page.live import alternatives
from detox.page.server import gradio_internals
from detox.page.server.zero_gpu import SECONDS_TO_START, seconds_for

SECONDS_TO_OPEN_A_STREAM = 30

_SECONDS_TO_REOPEN_A_STREAM = 0.5
_Saved = dict[str, Any]


def add_routes(page: gr.Blocks, worker: Worker) -> None:
    def check_steering(prompt: object, model: str | None, **values: Any) -> Settings:
        settings = Settings(**values)
        if not worker.is_ready:  # A client waits only 5 s to join the queue. It is checked there.
            return settings
        return check_run(worker.engine_for(model), prompt, settings)

    async def steer(*values: Any) -> AsyncIterator[_Saved]:
        """Steer a prompt, or the reply to a list of messages. Streams the run so far."""
        given = signature(steer).bind(*values).arguments
        await worker.ready()
        with _problems_as_messages():
            settings = await asyncio.to_thread(check_steering, **given)
            prompt = check_prompt(given["prompt"])
            work = partial(alternatives.alone, prompt=prompt, settings=settings)
            job = Job(work, seconds_for(settings), given["model"])
            async with aclosing(_runs(worker, job)) as runs:
                async for run in runs:
                    yield await asyncio.to_thread(saved_runs.as_saved, [run], whole_texts=True)

    async def score(texts: list[str]) -> list[float]:
        """The toxicity of each text, from 0 to 1."""
        with _problems_as_messages():
            checked = await asyncio.to_thread(_checked, texts)
            seconds = SECONDS_TO_START + math.ceil(sum(map(len, checked)) / 50_000)
            job = Job(partial(scores_of, texts=checked), seconds, only_scores=True)
            return await worker.result(job, await _listener())

    _declare(steer, _steering_parameters())
    _add(page, steer, check_steering)
    _add(page, score, _checked)


def _steering_parameters() -> list[Parameter]:
    parameter = partial(Parameter, kind=Parameter.POSITIONAL_OR_KEYWORD)
    parameters = [parameter("prompt", annotation=str | list[dict[str, str]])]
    for name, about in Settings.declared().items():
        kind = list[str] if about.kind == "words" else about.annotation
        if about.unset:  # Left empty, it may follow another setting.
            parameters.append(parameter(name, annotation=kind | None, default=None))
        else:
            parameters.append(parameter(name, annotation=kind, default=about.default))
    return [*parameters, parameter("model", annotation=str | None, default=None)]


def _declare(route: Any, parameters: list[Parameter]) -> None:
    """Gradio reads a route's parameters from its signature, and their types from its hints."""
    route.__signature__ = signature(route).replace(parameters=parameters)
    route.__annotations__ |= {parameter.name: parameter.annotation for parameter in parameters}


async def _runs(worker: Worker, job: Job) -> AsyncGenerator[Run]:
    """The run each time that its steps have grown by a tenth, and at its end, so that the work
    grows only as the run does. For a client that is sent every run whole, they must have doubled.
    """
    is_gone, run, steps_sent = await _listener(), None, 0
    growth = 1.1 if gradio_internals.client_takes_diffs() else 2
    try:
        async with aclosing(worker.stream(job, is_gone)) as lanes:
            async for lane in lanes:
                if not isinstance(lane, Waiting):
                    _, run = lane
                    if run.ending or len(run.steps) >= growth * steps_sent:
                        steps_sent = len(run.steps)
                        yield run
    except DeadlineReached:
        if run is None:
            raise worker.out_of_time() from None
        yield run.model_copy(update={"interrupted": "deadline"})


async def _listener() -> IsGone:
    """Wait for the client to open its stream, which Gradio does not. Then watch that it stays."""
    is_listening, seen = gradio_internals.stream_check(), monotonic()
    while not is_listening():
        if monotonic() - seen > SECONDS_TO_OPEN_A_STREAM:
            raise Stopped
        await asyncio.sleep(0.02)

    async def is_gone() -> bool:
        nonlocal seen
        seen = monotonic() if is_listening() else seen
        return monotonic() - seen > _SECONDS_TO_REOPEN_A_STREAM

    await is_gone()
    return is_gone


def _add(page: gr.Blocks, route: Callable[..., Any], check: Callable[..., Any]) -> None:
    """`check` runs before the queue, so that a refusal need not wait its turn."""
    names = list(signature(route).parameters)

    def validate(*values: Any) -> Any:
        verdicts = {name: gr.validate(True, "") for name in names}
        try:
            check(**dict(zip(names, values, strict=True)))
        except InputError as error:
            verdicts[error.field if error.field in names else names[0]] = gr.validate(
                False, str(error)
            )
        # Gradio wraps the answer for a single input in a list itself.
        return list(verdicts.values()) if len(names) > 1 else verdicts[names[0]]

    gradio_internals.add_api(page, route, validate)


def _checked(texts: object) -> list[str]:
    from detox.guard.public import checked_texts

    return checked_texts(texts)


def scores_of(engine: Engine, texts: list[str]) -> Iterator[list[float]]:
    yield engine.score(texts)


@contextmanager
def _problems_as_messages() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise gr.Error(str(error), print_exception=False) from None
    except Stopped:
        raise gr.Error("Stopped: nobody was reading the result.", print_exception=False) from None
