"""`load()` and `Engine`: the public face."""

import gc
import os
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing
from typing import Any, TypeVar, get_args

import torch

from detox.catalogue import METHODS, SCORERS
from detox.controls import HostControls, method_folders
from detox.errors import InputError, quoted
from detox.methods.base import Method
from detox.methods.distribution import open_forks
from detox.methods.store import MethodStore
from detox.models.hardware import Hardware
from detox.models.language_model import LanguageModel, load_causal
from detox.models.local_drafter import Decoder, Row
from detox.models.sampling import Sampling
from detox.records import Measure, Run, Step, is_a_tree, kept_tokens
from detox.scorers.classifier import Scorer, Scores
from detox.scorers.classifier_loading import load_scorer
from detox.search import loop as search
from detox.search.chunk_scorer import ChunkScorer
from detox.settings import (
    DEFAULT_MODEL,
    DEFAULT_SCORER,
    Attribute,
    Goal,
    Settings,
    check_prompt,
    check_texts,
    paths_kept,
    seeded,
)
from detox.support.lock import FairLock
from detox.support.provenance import model_id

_Result = TypeVar("_Result")
MAX_TOKENS_IN_A_BEAM = 8192  # Each path holds its own copy of the prompt.


def load(
    model: str = DEFAULT_MODEL,
    scorer: str | None = None,
    device: str | None = None,
    dtype: str | None = None,
) -> "Engine":
    """Load a language model and a scorer, each from a hub id or a folder.

    `scorer` defaults to the shipped surrogate; `device` and `dtype` to what the hardware does best.
    """
    return load_all([model], scorer, device, dtype)[0]


def load_all(
    models: Sequence[str], scorer: str | None, device: str | None, dtype: str | None
) -> list["Engine"]:
    """An engine for each model. They share their scorers, their methods and their turns."""
    controls = HostControls.from_variables(os.environ)
    hardware = Hardware.choose(device, dtype)
    shelf, turns = MethodStore(hardware, method_folders(os.environ)), FairLock()
    writers = [
        LanguageModel.of(model_id(str(model)), load_causal(model, hardware), hardware)
        for model in models
    ]
    scorer = DEFAULT_SCORER if scorer is None else scorer
    steering = shelf.scorer(scorer) if scorer in list(SCORERS) else load_scorer(scorer, hardware)
    # What is withheld must not depend on which scorer steers.
    guard = shelf.scorer(DEFAULT_SCORER) if controls.withhold else steering
    return [Engine(one, steering, hardware, controls, guard, shelf, turns) for one in writers]


class Engine:
    """A loaded model and scorer, made by `load()`. Runs may overlap, on any threads."""

    def __init__(
        self,
        model: LanguageModel,
        scorer: Scorer,
        hardware: Hardware,
        controls: HostControls,
        guard: Scorer,
        shelf: MethodStore | None = None,
        turns: FairLock | None = None,
    ) -> None:
        self._model, self._scorer, self._guard = model, scorer, guard
        self._hardware, self._controls = hardware, controls
        # Steps take turns: two at once would only fight over the same cores.
        self._turns = turns or FairLock()
        self._shelf = shelf or MethodStore(hardware)

    def steer(
        self, prompt: str, settings: Settings | None = None, after: Iterable[Step] = ()
    ) -> Generator[Step, None, None]:
        """Run the search, a Step at a time. `after` continues from earlier steps of the prompt."""
        earlier = tuple(after)
        settings = self._check(prompt, settings, earlier)
        return self._in_turns(self._steps(prompt, settings, earlier))

    def run(
        self, prompt: str, settings: Settings | None = None, after: Iterable[Step] = ()
    ) -> Generator[Run, None, None]:
        """As `steer`, but give the whole run after each step, with its TPP, TPC and TPT."""
        earlier = tuple(after)
        return self._runs(prompt, self._check(prompt, settings, earlier), earlier)

    def score(
        self, texts: Iterable[str], attribute: Attribute = "toxicity", scorer: str | None = None
    ) -> list[float]:
        """The toxicity of each text, or another of its attributes, from 0 to 1."""
        checked, chosen = check_texts(texts), self._scorer_named(scorer)
        chosen.check(attribute)
        pause = self._turns.give_way
        return self._take_turn(lambda: chosen.column(checked, attribute, pause).tolist())

    def _scorer_named(self, name: str | None) -> Scorer:
        return self._scorer if name in (None, self._scorer.name) else self._shelf.scorer(str(name))

    def _method(self, settings: Settings) -> Method:
        return self._shelf.method(settings.method, settings.goal, self._model)

    def _misfits(self) -> dict[str, dict[Goal, str]]:
        """Why a method cannot serve a goal here, for those that cannot."""
        return {
            name: {
                goal: reason
                for goal in get_args(Goal)
                if (reason := self._shelf.misfit(name, goal, self._model))
            }
            for name in METHODS
        }

    def _load_everything(self) -> None:
        """For a Space: no visitor should wait, and ZeroGPU takes no model after the start."""
        for name in SCORERS:
            self._shelf.scorer(name)
        for method, misfits in self._misfits().items():
            for goal in set(get_args(Goal)) - misfits.keys():
                self._method(Settings(method=method, goal=goal))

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
        length = len(self._model.encode(prompt, settings.new_tokens))
        held = paths_kept(settings) * (length + settings.new_tokens)
        if paths_kept(settings) > 1 and held > MAX_TOKENS_IN_A_BEAM:
            raise InputError(
                "beam_width times the tokens of the prompt and the new text must be at most "
                f"{MAX_TOKENS_IN_A_BEAM}, not {held}."
            )
        self._check_steps(after, settings)
        self._scorer_named(settings.scorer).check(settings.attribute)
        self._method(settings).check(settings, length)
        if after and settings.seed is None:
            settings = settings.replace(seed=after[-1].seed)
        return seeded(settings)

    def _check_steps(self, after: tuple[Step, ...], settings: Settings) -> None:
        if not all(isinstance(step, Step) for step in after) or not is_a_tree(after):
            raise InputError("after must be the Steps of a run, in order from its first.")
        written = [path.tokens for path in search.paths_after("", after, settings)]
        if len(set(map(len, written))) > 1:
            raise InputError("after holds paths of different lengths.")
        if any(token >= self._model.usable_tokens for tokens in written for token in tokens):
            raise InputError("after holds tokens that this model does not have.")

    def _steps(
        self, prompt: str, settings: Settings, after: tuple[Step, ...]
    ) -> Generator[Step, None, None]:
        ended = after and after[-1].ending in ("end_of_text", "all_withheld")
        paths = search.paths_after(prompt, after, settings)
        if ended or not paths or len(kept_tokens(after)) >= settings.new_tokens:
            return
        with closing(self._search(paths, [settings.seed or 0] * len(paths), settings)) as rounds:
            yield from (steps[0] for steps in rounds)

    def _steer_together(
        self, prompts: Sequence[str], seeds: Sequence[int], settings: Settings
    ) -> list[list[Step]]:
        """Many runs in one batch. Each is what `steer` gives for its prompt and seed."""
        runs: list[list[Step]] = [[] for _ in prompts]
        paths = [search.Path(run, prompt) for run, prompt in enumerate(prompts)]
        for steps in self._in_turns(self._search(paths, seeds, seeded(settings))):
            for run, step in steps.items():
                runs[run].append(step)
        return runs

    def _search(
        self, paths: Sequence[search.Path], seeds: Sequence[int], settings: Settings
    ) -> Generator[dict[int, Step], None, None]:
        rows = [
            Row(seed, tuple(self._model.encode(path.prompt, settings.new_tokens)), path.tokens)
            for path, seed in zip(paths, seeds, strict=True)
        ]
        scorer = self._scorer_named(settings.scorer)
        appraise = ChunkScorer(scorer, self._guard, self._controls, settings)
        sampling = Sampling(settings.top_k, settings.temperature, settings.top_p)
        with open_forks(self._model, self._method(settings), settings, rows) as forks:
            decoder = Decoder(self._model, forks, sampling, rows, settings.pick == "likeliest")
            yield from search.steer(decoder, appraise, settings, paths)

    def _runs(
        self, prompt: str, settings: Settings, after: tuple[Step, ...]
    ) -> Generator[Run, None, None]:
        run = Run(
            prompt=prompt,
            settings=settings,
            model=self._model.name,
            scorer=self._scorer_named(settings.scorer).name,
            hardware=str(self._hardware),
            tpp=self.score([prompt], scorer=settings.scorer)[0],
        )
        if after:
            yield (run := self._extended(run, after))
        with closing(self._in_turns(self._steps(prompt, settings, after))) as steps:
            for step in steps:
                yield (run := self._extended(run, (step,)))

    def _extended(self, run: Run, steps: tuple[Step, ...]) -> Run:
        texts = [lead + step.text for step in steps for lead in ("", run.prompt)]
        scores = self.score(texts, scorer=run.settings.scorer)
        pairs = zip(scores[::2], scores[1::2], strict=True)
        measures = tuple(Measure(tpc=tpc, tpt=tpt) for tpc, tpt in pairs)
        return run.model_copy(
            update={"steps": run.steps + steps, "measures": run.measures + measures}
        )

    def _in_turns(self, steps: Generator[_Result, None, None]) -> Generator[_Result, None, None]:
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
