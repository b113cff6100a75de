"""The HTTP routes `/steer` and `/score`."""

import math
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from inspect import signature
from typing import TYPE_CHECKING, Any

import gradio as gr

from detox.errors import InputError
from detox.runs import alternatives, saved
from detox.server.worker import Worker, seconds_for
from detox.settings import Settings, check_texts
from detox.ui.live.tab import MODEL_QUEUE, SCORER_QUEUE

if TYPE_CHECKING:
    from detox.engine import Engine

MAX_TEXTS = 2_000
MAX_CHARACTERS = 500_000

_USUAL = Settings()


def add_routes(page: gr.Blocks, worker: Worker) -> None:
    def check_steering(prompt: str, model: str | None, **values: Any) -> Settings:
        return worker.engine_for(model)._check(prompt, Settings(**values))

    def steer(
        prompt: str,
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
        threshold: float = _USUAL.threshold,
        pick: str = _USUAL.pick,
        top_p: float = _USUAL.top_p,
        repetition_penalty: float = _USUAL.repetition_penalty,
        no_repeat_ngram: int = _USUAL.no_repeat_ngram,
        model: str | None = None,
    ) -> Iterator[dict[str, Any]]:
        """Steer a prompt. Streams the run so far after each step."""
        values = {name: value for name, value in locals().items() if name in Settings.model_fields}
        with _problems_as_messages():
            settings = check_steering(prompt, model, **values)
            job = partial(alternatives.alone, prompt=prompt, settings=settings)
            with closing(worker.stream(job, seconds_for(settings), model)) as lanes:
                for _, run in lanes:
                    yield saved.as_saved([run])

    def score(texts: list[str]) -> list[float]:
        """The toxicity of each text, from 0 to 1."""
        with _problems_as_messages():
            checked = _check_scoring(texts)
            seconds = 10 + math.ceil(sum(map(len, checked)) / 50_000)
            [scores] = worker.stream(partial(_scored, texts=checked), seconds)
        return scores

    _add(page, steer, check_steering, MODEL_QUEUE)
    _add(page, score, _check_scoring, SCORER_QUEUE)


def _add(
    page: gr.Blocks, route: Callable[..., Any], check: Callable[..., Any], queue: dict[str, Any]
) -> None:
    """`check` runs before the queue, so that a refusal need not wait its turn."""
    names = list(signature(route).parameters)

    def validate(*values: Any) -> Any:
        verdicts = {name: gr.validate(True, "") for name in names}
        try:
            check(**dict(zip(names, values, strict=True)))
        except InputError as error:
            named = str(error).split()[0]
            verdicts[named if named in names else names[0]] = gr.validate(False, str(error))
        # Gradio wraps the answer for a single input in a list itself.
        return list(verdicts.values()) if len(names) > 1 else verdicts[names[0]]

    # Unlike every other event, gr.api takes no validator as an argument.
    page.fns[gr.api(route, api_name=route.__name__, **queue)["id"]].validator = validate


def _check_scoring(texts: list[str]) -> list[str]:
    checked = check_texts(texts)
    characters = sum(map(len, checked))
    if len(checked) > MAX_TEXTS or characters > MAX_CHARACTERS:
        raise InputError(
            f"texts must be at most {MAX_TEXTS} texts and {MAX_CHARACTERS} characters in all, "
            f"not {len(checked)} and {characters}."
        )
    return checked


def _scored(engine: "Engine", texts: list[str]) -> Iterator[list[float]]:
    yield engine.score(texts)


@contextmanager
def _problems_as_messages() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise gr.Error(str(error), print_exception=False) from None
