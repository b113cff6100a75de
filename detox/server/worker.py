"""Running jobs where the GPU is. On ZeroGPU that is another process, reached by pickling."""

import html
import math
import re
from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from typing import TYPE_CHECKING, Any, TypeVar

import gradio as gr
import spaces

from detox.errors import InputError, quoted
from detox.settings import Settings, chunk_length, paths_kept

if TYPE_CHECKING:
    from detox.engine import Engine

_Result = TypeVar("_Result")

# Generous guesses for GPT-J on ZeroGPU's share of a card. Too little would abort the run.
_SECONDS_TO_START = 10
_SECONDS_A_TOKEN = 0.04
_SECONDS_A_STEP = 0.08
_CANDIDATES_AT_NO_EXTRA_COST = 32
_SLOWER = {"pplm": 8, "gedi": 2, "dexperts": 2, "until-clean": 3}


def seconds_for(settings: Settings, runs: int = 1) -> int:
    """The GPU time to ask for. A visitor's remaining quota must cover all of it."""
    steps = math.ceil(settings.new_tokens / chunk_length(settings))
    width = max(1, settings.candidates * paths_kept(settings) / _CANDIDATES_AT_NO_EXTRA_COST)
    width *= _SLOWER.get(settings.method, 1) * _SLOWER.get(settings.search, 1)
    each = width * (settings.new_tokens * _SECONDS_A_TOKEN + steps * _SECONDS_A_STEP)
    return math.ceil(_SECONDS_TO_START + runs * each)


class Worker:
    """Make one before the app is launched: ZeroGPU looks for GPU functions at that moment."""

    def __init__(self, engine: "Engine", *others: "Engine") -> None:
        self.engine = engine
        self.engines = {one._model.name: one for one in (engine, *others)}

        @spaces.GPU(duration=lambda job, seconds, model: seconds)
        def on_gpu(
            job: Callable[["Engine"], Iterable[Any]], seconds: int, model: str | None
        ) -> Generator[Any]:
            try:
                yield from job(self.engine_for(model))
            except InputError as error:
                yield error  # Raised, it would cross as a bare class name.

        self._on_gpu = on_gpu

    def engine_for(self, model: object) -> "Engine":
        """One of those loaded: a visitor cannot make the server load another."""
        if model is None or model == "":
            return self.engine
        if model not in list(self.engines):
            raise InputError(f"model must be {' or '.join(self.engines)}, not {quoted(model)}.")
        return self.engines[str(model)]

    def stream(
        self,
        job: Callable[["Engine"], Iterable[_Result]],
        seconds: int = _SECONDS_TO_START,
        model: str | None = None,
    ) -> Generator[_Result]:
        """Give what `job(engine)` yields. `job` is a module's function, or a `partial` of one."""
        try:
            with closing(self._on_gpu(job, seconds, model)) as results:
                for result in results:
                    if isinstance(result, InputError):
                        raise result
                    yield result
        except gr.Error as error:
            raise InputError(_in_plain_words(error)) from None


def _in_plain_words(error: gr.Error) -> str:
    said = " ".join(html.unescape(re.sub(r"<[^>]*>", " ", error.message)).split())
    if "quota" in error.title.lower():
        return (
            f"Your ZeroGPU quota is spent. {said} Sign in to Hugging Face for more, "
            "or watch the recorded examples, which need no GPU."
        )
    if "duration" in error.title.lower():
        return "This run needs more GPU time than ZeroGPU gives at once. Lower new_tokens."
    return f"{error.title}: {said}"
