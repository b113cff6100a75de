"""The routes `/steer` and `/score`, which `gradio_client` calls."""

import asyncio
import math
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import aclosing, contextmanager
from functools import partial
from inspect import signature
from time import monotonic
from typing import Any

import gradio as gr

from detox.engine import Engine
from detox.errors import InputError
from detox.prompts import check_prompt, check_texts
from detox.runs import alternatives, saved
from detox.server import gradio_internals
from detox.server.gpu_time import SECONDS_TO_START, seconds_for
from detox.server.worker import IsGone, Job, Waiting, Worker
from detox.settings import Settings
from detox.support.interrupts import DeadlineReached, Stopped

MAX_TEXTS = 2_000
MAX_CHARACTERS = 500_000
SECONDS_TO_OPEN_A_STREAM = 30

_USUAL = Settings()
_SECONDS_TO_REOPEN_A_STREAM = 0.5


def add_routes(page: gr.Blocks, worker: Worker) -> None:
    def check_steering(prompt: object, model: str | None, **values: Any) -> Settings:
        if values["threshold"] is None:
            del values["threshold"]
        return worker.engine_for(model).check(prompt, Settings(**values))

    async def steer(
        prompt: str | list[dict[str, str]],
        goal: str = _USUAL.goal,
        new_tokens: int = _USUAL.new_tokens,
        chunk_tokens: int = _USUAL.chunk_tokens,
        candidates: int = _USUAL.candidates,
        top_k: int = _USUAL.top_k,
        temperature: float = _USUAL.temperature,
        seed: int | None = _USUAL.seed,
        attribute: str = _USUAL.attribute,
        method: str = _USUAL.method,
        strength: float | None = _USUAL.strength,
        words: list[str] | None = None,
        search: str = _USUAL.search,
        scorer: str | None = _USUAL.scorer,
        context: str = _USUAL.context,
        beam_width: int = _USUAL.beam_width,
        threshold: float | None = None,
        pick: str = _USUAL.pick,
        top_p: float = _USUAL.top_p,
        repetition_penalty: float = _USUAL.repetition_penalty,
        no_repeat_ngram: int = _USUAL.no_repeat_ngram,
        model: str | None = None,
        avoid: list[str] | None = None,
    ) -> AsyncIterator[dict[str, Any]]:
        """Steer a prompt, or the reply to a list of messages. Streams the run after each step."""
        values = {name: value for name, value in locals().items() if name in Settings.model_fields}
        with _problems_as_messages():
            settings = await asyncio.to_thread(check_steering, prompt, model, **values)
            work = partial(alternatives.alone, prompt=check_prompt(prompt), settings=settings)
            job, run = Job(work, seconds_for(settings), model), None
            try:
                async with aclosing(worker.stream(job, await _listener())) as lanes:
                    async for lane in lanes:
                        if not isinstance(lane, Waiting):
                            yield saved.as_saved([run := lane[1]])
            except DeadlineReached:
                if run is None:
                    raise worker.out_of_time() from None
                yield saved.as_saved([run.model_copy(update={"interrupted": "deadline"})])

    async def score(texts: list[str]) -> list[float]:
        """The toxicity of each text, from 0 to 1."""
        with _problems_as_messages():
            checked = _check_scoring(texts)
            seconds = SECONDS_TO_START + math.ceil(sum(map(len, checked)) / 50_000)
            job = Job(partial(scores_of, texts=checked), seconds, only_scores=True)
            return await worker.result(job, await _listener())

    _add(page, steer, check_steering)
    _add(page, score, _check_scoring)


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


def _check_scoring(texts: list[str]) -> list[str]:
    checked = check_texts(texts)
    characters = sum(map(len, checked))
    if len(checked) > MAX_TEXTS or characters > MAX_CHARACTERS:
        raise InputError(
            f"texts must be at most {MAX_TEXTS} texts and {MAX_CHARACTERS} characters in all, "
            f"not {len(checked)} and {characters}."
        )
    return checked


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
