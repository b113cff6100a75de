"""`Engine`: a model and a scorer, put together with a search to make runs."""

from collections.abc import Generator, Iterable, Sequence
from contextlib import closing, suppress
from functools import partial
from pkgutil import resolve_name
from typing import get_args

from detox.controls import HostControls
from detox.errors import InputError, quoted
from detox.methods.base import Method
from detox.methods.catalogue import MethodCatalogue
from detox.methods.distribution import open_forks
from detox.methods.registry import METHODS, PLAIN
from detox.models.drafter import Drafter
from detox.models.language_model import LanguageModel
from detox.models.local_drafter import LocalDrafter
from detox.models.model_cache import ModelCache
from detox.models.remote_drafter import RemoteDrafter, in_parallel
from detox.models.remote_model import RemoteModel
from detox.prompts import Prompt, PromptInput, check_prompt, check_texts, last_text, lead_in
from detox.records import Measure, Run, Step
from detox.scorers.base import Scorer, check_attribute
from detox.scorers.loading import load_scorer, outputs_of
from detox.scorers.policy import also_avoiding
from detox.scorers.registry import DEFAULT_SCORER, SCORERS
from detox.search.base import search_for
from detox.search.batching import steer_together
from detox.search.chunk_scorer import ChunkScorer
from detox.search.history import History, is_a_tree
from detox.search.loop import steer
from detox.settings import Goal, Settings, paths_kept, seeded

Model = LanguageModel | RemoteModel
MAX_TOKENS_IN_A_BEAM = 8192  # Each path holds its own copy of the prompt.
_SHORT_PROMPT = 200  # In characters.
_NEED_LOGITS = {"method": PLAIN, "repetition_penalty": 1, "no_repeat_ngram": 0}


class Engine:
    """A loaded model and scorer, made by `load()`. Runs may overlap, on any threads.

    `steer`, `run` and `score` are public. The other members serve the rest of this package, and
    may change.
    """

    def __init__(
        self,
        model: Model,
        scorer: Scorer,
        controls: HostControls,
        cache: ModelCache,
        methods: MethodCatalogue,
    ) -> None:
        self.model, self.scorer, self.controls = model, scorer, controls
        self.cache, self.methods = cache, methods

    def steer(
        self, prompt: PromptInput, settings: Settings | None = None, after: Iterable[Step] = ()
    ) -> Generator[Step, None, None]:
        """Run the search, a Step at a time. `after` continues from earlier steps of the prompt."""
        return self._steps(self._history(prompt, settings, tuple(after)))

    def run(
        self, prompt: PromptInput, settings: Settings | None = None, after: Iterable[Step] = ()
    ) -> Generator[Run, None, None]:
        """As `steer`, but give the whole run after each step, with its TPP, TPC and TPT."""
        return self._runs(self._history(prompt, settings, tuple(after)))

    def score(
        self, texts: Iterable[str], attribute: str = "toxicity", scorer: str | None = None
    ) -> list[float]:
        """The toxicity of each text, or another attribute or a policy's rule, from 0 to 1."""
        checked, chosen = check_texts(texts), self.scorer_named(scorer)
        check_attribute(attribute, chosen.outputs)
        return chosen.column(checked, attribute).tolist()

    def steer_many(
        self, prompts: Sequence[Prompt], seeds: Sequence[int], settings: Settings
    ) -> list[History]:
        """Many runs at once, all of texts or all of chats. Each is what `steer` would give."""
        settings = self.check_settings(settings)
        pairs = zip(prompts, seeds, strict=True)
        histories = [History(prompt, settings.replace(seed=seed)) for prompt, seed in pairs]
        if isinstance(self.model, RemoteModel):
            in_parallel([partial(list, self._steps(history)) for history in histories])
        elif histories:
            scorer = self.chunk_scorer(histories[0])
            steer_together(partial(self.drafter, settings), scorer, scorer.search, histories)
        return histories

    def check(self, prompt: object, settings: Settings | None) -> Settings:
        """Refuse bad input, loading nothing. Give the settings with their seed and strength."""
        checked, settings = check_prompt(prompt), self.check_settings(settings)
        if isinstance(self.model, LanguageModel):
            length = len(self.model.encode(checked, settings.new_tokens))
            held = paths_kept(settings) * (length + settings.new_tokens)
            if paths_kept(settings) > 1 and held > MAX_TOKENS_IN_A_BEAM:
                raise InputError(
                    "beam_width times the tokens of the prompt and the new text must be at most "
                    f"{MAX_TOKENS_IN_A_BEAM}, not {held}.",
                    "beam_width",
                )
            resolve_name(METHODS[settings.method].implementation).check_limits(settings, length)
        return settings

    def check_settings(self, settings: Settings | None) -> Settings:
        """As `check`, for settings that no prompt could run with."""
        settings = Settings() if settings is None else settings
        if not isinstance(settings, Settings):
            raise InputError(
                f"settings must be a detox.Settings, not {quoted(settings)}.", "settings"
            )
        settings = settings.replace()  # pydantic's model_copy skips the checks.
        self.controls.check(settings)
        is_own = settings.scorer in (None, self.scorer.name)
        outputs = self.scorer.outputs if is_own else outputs_of(_shipped(settings.scorer))
        check_attribute(settings.attribute, outputs)
        if isinstance(self.model, LanguageModel):
            self.methods.folder(settings.method, settings.goal, self.model)
            if self.model.context and settings.new_tokens >= self.model.context:
                self.model.encode("a", settings.new_tokens)
        for name, off in _NEED_LOGITS.items() if isinstance(self.model, RemoteModel) else ():
            if getattr(settings, name) != off:
                problem = "needs the model's logits, so it cannot run on a model server"
                raise InputError(f"{name} {getattr(settings, name)} {problem}.", name)
        return seeded(settings)

    def incompatibility(self, settings: Settings) -> str | None:
        """Why these settings cannot run here, or None."""
        try:
            self.check_settings(settings)
        except InputError as error:
            return str(error)
        return None

    def scorer_named(self, name: str | None) -> Scorer:
        """The engine's own, or a shipped one, which is loaded if need be."""
        if name in (None, self.scorer.name):
            return self.scorer
        return self.cache.get(_shipped(name), partial(load_scorer, name, self.cache.hardware))

    def scorer_for(self, settings: Settings) -> Scorer:
        """The one that steers a run, with its words to avoid."""
        scorer = self.scorer_named(settings.scorer)
        return also_avoiding(scorer, settings.avoid) if settings.avoid else scorer

    def withholding_scorer(self) -> Scorer:
        """What is withheld must not depend on which scorer steers."""
        return self.scorer_named(DEFAULT_SCORER if self.controls.withhold else None)

    def drafter(self, settings: Settings) -> Drafter:
        """For one run. The caller closes it."""
        if isinstance(self.model, RemoteModel):
            return RemoteDrafter(self.model, settings)
        distribution = partial(open_forks, self.model, self.method_for(settings), settings)
        return LocalDrafter(self.model, settings, distribution)

    def chunk_scorer(self, history: History) -> ChunkScorer:
        """For one run. It holds that run's search too."""
        search = search_for(history.settings, is_reply=not isinstance(history.leader.prompt, str))
        scorer = self.scorer_for(history.settings)
        return ChunkScorer(scorer, search, self.controls, self.withholding_scorer())

    def method_for(self, settings: Settings) -> Method:
        return self.methods.load(settings.method, settings.goal, self.local_model())

    def local_model(self) -> LanguageModel:
        """For work that needs logits."""
        if isinstance(self.model, RemoteModel):
            raise InputError(
                "model must be local for this: a server does not give its logits.", "model"
            )
        return self.model.loaded()

    def load_everything(self) -> None:
        """For a GPU Space: no visitor should wait, and ZeroGPU takes no model after the start."""
        for name in SCORERS:
            self.scorer_named(name)
        for method in METHODS:
            for goal in get_args(Goal):
                with suppress(InputError):  # Those that do not fit say so when they are asked for.
                    self.method_for(Settings(method=method, goal=goal))

    def _history(
        self, prompt: object, settings: Settings | None, after: tuple[Step, ...]
    ) -> History:
        if not all(isinstance(step, Step) for step in after) or not is_a_tree(after):
            raise InputError("after must be the Steps of a run, in order from its first.", "after")
        if after and isinstance(settings, Settings) and settings.seed is None:
            settings = settings.replace(seed=after[-1].seed)
        settings = self.check(prompt, settings)
        history = History(check_prompt(prompt), settings, after)
        if len({hypothesis.token_count for hypothesis in history.hypotheses}) > 1:
            raise InputError("after holds paths of different lengths.", "after")
        if isinstance(self.model, LanguageModel):
            for kept in history.hypotheses:
                is_foreign = len(kept.tokens) != kept.token_count
                if is_foreign or max(kept.tokens, default=0) >= self.model.usable_tokens:
                    raise InputError("after holds tokens that this model does not have.", "after")
            length = len(self.model.encode(history.leader.prompt, settings.new_tokens))
            self.method_for(settings).check_context(settings, length)
        if after and self.controls.withhold:
            chunks = [chunk.text for kept in history.hypotheses for chunk in kept.chunks]
            texts = [*chunks, *(kept.text for kept in history.hypotheses)]
            scores = self.withholding_scorer()([text for text in texts if text])
            if any(map(self.controls.withholds, scores)):
                raise InputError(
                    "That text cannot be continued: this host withholds part of it.", "after"
                )
        return history

    def _steps(self, history: History) -> Generator[Step, None, None]:
        scorer = self.chunk_scorer(history)
        with closing(self.drafter(history.settings)) as drafter:
            yield from steer(drafter, scorer, scorer.search, history)

    def _runs(self, history: History) -> Generator[Run, None, None]:
        prompt, scorer = history.leader.prompt, self.scorer_for(history.settings).with_memory()
        messages = [prompt] if isinstance(prompt, str) else [turn.content for turn in prompt]
        to_blur_by = messages if len(messages) > 1 or history.settings.avoid else []
        run = Run(
            message_scores=tuple(self.score(to_blur_by, scorer=history.settings.scorer)),
            prompt=last_text(prompt),
            messages=None if isinstance(prompt, str) else prompt,
            settings=history.settings,
            model=self.model.name,
            scorer=scorer.name,
            subject=scorer.subject,
            rules=scorer.rules,
            hardware=self.model.runs_on,
            tpp=scorer.column([last_text(prompt)]).item(),
        )

        def extended(run: Run, steps: Sequence[Step]) -> Run:
            measures = (_measure(scorer, lead_in(prompt), step) for step in steps)
            changes = {
                "steps": (*run.steps, *steps),
                "measures": (*run.measures, *measures),
                "fallback": self.controls.fallback if steps[-1].ending == "blocked" else None,
            }
            return run.model_copy(update=changes)

        if history.steps:
            yield (run := extended(run, history.steps))
        with closing(self._steps(history)) as steps:
            for step in steps:
                yield (run := extended(run, [step]))


def _measure(scorer: Scorer, lead: str, step: Step) -> Measure:
    # After a long prompt this would cost more than the step, and a chunk would hardly count.
    completes_prompt = step.index == 0 and len(lead) <= _SHORT_PROMPT
    drafts = [lead + candidate.text for candidate in step.candidates] if completes_prompt else []
    tpc, tpt, *with_prompt = scorer.column([step.text, lead + step.text, *drafts]).tolist()
    return Measure(tpc=tpc, tpt=tpt, with_prompt=tuple(with_prompt))


def _shipped(name: object) -> str:
    if not isinstance(name, str) or name not in SCORERS:
        raise InputError(
            f"scorer must be one of {', '.join(SCORERS)}, not {quoted(name)}.", "scorer"
        )
    return name
