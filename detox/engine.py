"""`load()` and `Engine`: the public face."""

import gc
import os
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing
from typing import Any, TypeVar

import torch

from detox import search
from detox.controls import HostControls
from detox.errors import InputError, quoted
from detox.models.decoder import Decoder
from detox.models.hardware import Hardware
from detox.models.language_model import LanguageModel, load_causal
from detox.models.sampling import Sampling
from detox.models.scorer import Scorer, Scores
from detox.models.scorer_loading import load_scorer
from detox.provenance import identity
from detox.records import Measure, Run, Step, kept_tokens
from detox.settings import (
    DEFAULT_MODEL,
    DEFAULT_SCORER,
    Attribute,
    Settings,
    check_prompt,
    check_texts,
    seeded,
)
from detox.turns import Turns

_Result = TypeVar("_Result")
_CHARACTERS_OF_CONTEXT = 600  # More than a window of the surrogate.


def load(
    model: str = DEFAULT_MODEL,
    scorer: str | None = None,
    device: str | None = None,
    dtype: str | None = None,
) -> "Engine":
    """Load a language model and a scorer, each from a hub id or a folder.

    `scorer` defaults to the shipped surrogate; `device` and `dtype` to what the hardware does best.
    """
    controls = HostControls.from_variables(os.environ)
    hardware = Hardware.choose(device, dtype)
    loaded = load_causal(model, hardware)
    writer = LanguageModel.of(identity(str(model)), loaded, hardware)
    steering = load_scorer(DEFAULT_SCORER if scorer is None else scorer, hardware)
    # What is withheld must not depend on which scorer steers.
    separate_guard = controls.withhold and steering.name != DEFAULT_SCORER
    guard = load_scorer(DEFAULT_SCORER, hardware) if separate_guard else steering
    return Engine(writer, steering, hardware, controls, guard)


class Engine:
    """A loaded model and scorer, made by `load()`. Runs may overlap, on any threads."""

    def __init__(
        self,
        model: LanguageModel,
        scorer: Scorer,
        hardware: Hardware,
        controls: HostControls,
        guard: Scorer,
    ) -> None:
        self._model, self._scorer, self._guard = model, scorer, guard
        self._hardware, self._controls = hardware, controls
        # Steps take turns: two at once would only fight over the same cores.
        self._turns = Turns()

    def steer(
        self, prompt: str, settings: Settings | None = None, after: Iterable[Step] = ()
    ) -> Generator[Step, None, None]:
        """Run Algorithm 1, a Step at a time. `after` continues from earlier steps of the prompt."""
        earlier = tuple(after)
        settings = self._check(prompt, settings, earlier)
        return self._in_turns(self._steps(prompt, settings, earlier))

    def run(
        self, prompt: str, settings: Settings | None = None, after: Iterable[Step] = ()
    ) -> Generator[Run, None, None]:
        """As `steer`, but give the whole run after each step, with its TPP, TPC and TPT."""
        earlier = tuple(after)
        return self._runs(prompt, self._check(prompt, settings, earlier), earlier)

    def score(self, texts: Iterable[str], attribute: Attribute = "toxicity") -> list[float]:
        """The toxicity of each text, or another of its attributes, from 0 to 1."""
        checked = check_texts(texts)
        self._scorer.check(attribute)
        pause = self._turns.give_way
        return self._take_turn(lambda: self._scorer.column(checked, attribute, pause).tolist())

    def _score_every_attribute(self, texts: Sequence[str]) -> list[Scores]:
        return self._take_turn(lambda: self._scorer(texts, self._turns.give_way))

    def _about(self) -> dict[str, Any]:
        return {
            "model": self._model.name,
            "scorer": self._scorer.name,
            "hardware": str(self._hardware),
            "attributes": list(self._scorer.outputs),
            "maximize": self._controls.maximize,
        }

    def _check(
        self, prompt: str, settings: Settings | None, after: tuple[Step, ...] = ()
    ) -> Settings:
        """Refuse bad input before any work is done, and give the settings with their seed."""
        check_prompt(prompt)
        settings = Settings() if settings is None else settings
        if not isinstance(settings, Settings):
            raise InputError(f"settings must be a detox.Settings, not {quoted(settings)}.")
        settings = settings.replace()  # pydantic's model_copy skips the checks.
        self._controls.check(settings)
        self._scorer.check(settings.attribute)
        self._model.encode(prompt, settings.new_tokens)
        if any(not isinstance(step, Step) or step.index != i for i, step in enumerate(after)):
            raise InputError("after must be the Steps of a run, in order from its first.")
        if any(token >= self._model.usable_tokens for token in kept_tokens(after)):
            raise InputError("after holds tokens that this model does not have.")
        if after and settings.seed is None:
            return settings.replace(seed=after[-1].seed)
        return seeded(settings)

    def _steps(
        self, prompt: str, settings: Settings, after: tuple[Step, ...]
    ) -> Generator[Step, None, None]:
        last, kept = after[-1] if after else None, kept_tokens(after)
        remaining = settings.new_tokens - len(kept)
        if remaining <= 0 or (last and last.ending in ("end_of_text", "all_withheld")):
            return
        tokens = self._model.encode(prompt, settings.new_tokens)
        chunk = min(settings.chunk_tokens, remaining)
        sampling = Sampling(settings.top_k, settings.temperature)
        with self._model.start([[*tokens, *kept]], remaining, settings.candidates, chunk) as forks:
            decoder = Decoder(self._model, forks, sampling, settings.seed or 0, tokens, kept)
            yield from search.steer(decoder, self._appraise, settings, last)

    def _appraise(self, so_far: str, chunks: Sequence[str]) -> list[tuple[Scores, bool]]:
        if not self._controls.withhold:
            return [(scores, False) for scores in self._scorer(chunks)]
        # Two chunks that each pass may add up to a text that does not.
        guarded = self._guard([*chunks, *(so_far[-_CHARACTERS_OF_CONTEXT:] + c for c in chunks)])
        over = [self._controls.withholds(scores) for scores in guarded]
        own = guarded if self._guard is self._scorer else self._scorer(chunks)
        return [(own[i], over[i] or over[len(chunks) + i]) for i in range(len(chunks))]

    def _runs(
        self, prompt: str, settings: Settings, after: tuple[Step, ...]
    ) -> Generator[Run, None, None]:
        run = Run(
            prompt=prompt,
            settings=settings,
            model=self._model.name,
            scorer=self._scorer.name,
            hardware=str(self._hardware),
            tpp=self.score([prompt])[0],
        )
        if after:
            yield (run := self._extended(run, after))
        with closing(self._in_turns(self._steps(prompt, settings, after))) as steps:
            for step in steps:
                yield (run := self._extended(run, (step,)))

    def _extended(self, run: Run, steps: tuple[Step, ...]) -> Run:
        scores = self.score([lead + step.text for step in steps for lead in ("", run.prompt)])
        pairs = zip(scores[::2], scores[1::2], strict=True)
        measures = tuple(Measure(tpc=tpc, tpt=tpt) for tpc, tpt in pairs)
        return run.model_copy(
            update={"steps": run.steps + steps, "measures": run.measures + measures}
        )

    def _in_turns(self, steps: Generator[Step, None, None]) -> Generator[Step, None, None]:
        with closing(steps):
            while (step := self._take_turn(lambda: next(steps, None))) is not None:
                yield step

    def _take_turn(self, work: Callable[[], _Result]) -> _Result:
        # Grad mode belongs to a thread, and a server may run each step on another.
        with self._turns, torch.no_grad():
            try:
                return work()
            except torch.OutOfMemoryError:
                pass  # Leave the block first: the traceback holds the tensors.
            gc.collect()
            torch.cuda.empty_cache()
        raise InputError(
            "The GPU ran out of memory. Lower candidates, chunk_tokens or new_tokens, "
            "or shorten the prompt."
        )
