"""`Engine`: a model and its scorers, put together with a search to make runs."""

from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial

from detox.controls import HostControls
from detox.errors import InputError, quoted
from detox.models.model import Model
from detox.prompts import Prompt, PromptInput, check_prompt, check_texts, last_text, lead_in
from detox.records import Measure, Run, Step
from detox.scorer_choice import Scorers
from detox.scorers.base import Scorer, check_attribute
from detox.scorers.withholding import Withholding
from detox.search.base import search_for
from detox.search.batching import steer_together
from detox.search.chunk_scorer import ChunkScorer
from detox.search.history import History, is_a_tree
from detox.search.loop import steer
from detox.settings import Settings, seeded
from detox.support.parallel import in_parallel

_SHORT_PROMPT = 200  # In characters.


@dataclass(frozen=True, eq=False)
class Engine:
    """A loaded model and scorer, made by `load()`. Runs may overlap, on any threads."""

    model: Model
    scorers: Scorers
    controls: HostControls = field(default_factory=HostControls)

    def steer(
        self, prompt: PromptInput, settings: Settings | None = None, after: Iterable[Step] = ()
    ) -> Generator[Step, None, None]:
        """Run the search, a Step at a time. `after` continues from earlier steps of the prompt."""
        return _steps(self, _history(self, prompt, settings, tuple(after)))

    def run(
        self, prompt: PromptInput, settings: Settings | None = None, after: Iterable[Step] = ()
    ) -> Generator[Run, None, None]:
        """As `steer`, but give the whole run after each step, with its TPP, TPC and TPT."""
        return _runs(self, _history(self, prompt, settings, tuple(after)))

    def score(
        self, texts: Iterable[str], attribute: str = "toxicity", scorer: str | None = None
    ) -> list[float]:
        """The toxicity of each text, or another attribute or a policy's rule, from 0 to 1."""
        checked, chosen = check_texts(texts), self.scorers.named(scorer)
        check_attribute(attribute, chosen.outputs)
        return chosen.column(checked, attribute).tolist()

    @property
    def scorer(self) -> Scorer:
        """The one that the user loaded, or else Algorithm 1's."""
        return self.scorers.named(None)

    @property
    def withholding(self) -> Withholding:
        return Withholding(self.controls, self.scorers.for_withholding)

    # TEMPORARY, until callers have moved.
    def __getattr__(self, name):  # type: ignore
        moved = {
            "check": lambda: partial(check_run, self),
            "check_settings": lambda: partial(check_settings, self),
            "incompatibility": lambda: partial(incompatibility, self),
            "steer_many": lambda: partial(steer_many, self),
            "scorer_named": lambda: self.scorers.named,
            "scorer_for": lambda: self.scorers.for_run,
            "cache": lambda: self.scorers.cache,
            "drafter": lambda: self.model.drafter,
            "local_model": lambda: self.model.local,
            "method_for": lambda: self.model.method,
        }
        if name not in moved:
            raise AttributeError(name)
        return moved[name]()


def with_scorer(engine: Engine, scorer: Scorer) -> Engine:
    return replace(engine, scorers=replace(engine.scorers, own=scorer))


def check_run(engine: Engine, prompt: object, settings: Settings | None) -> Settings:
    """Refuse bad input, loading nothing. Give the settings with their seed."""
    checked, settings = check_prompt(prompt), check_settings(engine, settings)
    engine.model.check_prompt(checked, settings)
    return settings


def check_settings(engine: Engine, settings: Settings | None) -> Settings:
    """As `check_run`, for settings that no prompt could run with."""
    settings = Settings() if settings is None else settings
    if not isinstance(settings, Settings):
        raise InputError(f"settings must be a detox.Settings, not {quoted(settings)}.", "settings")
    settings = settings.replace()  # pydantic's model_copy skips the checks.
    engine.controls.check(settings)
    check_attribute(settings.attribute, engine.scorers.outputs_for(settings))
    engine.model.check_settings(settings)
    return seeded(settings)


def incompatibility(engine: Engine, settings: Settings) -> str | None:
    """Why these settings cannot run here, or None."""
    try:
        check_settings(engine, settings)
    except InputError as error:
        return str(error)
    return None


def steer_many(
    engine: Engine,
    prompts: Sequence[Prompt],
    seeds: Sequence[int],
    settings: Settings,
    first_drafts: Sequence[Sequence[Step]] = (),
) -> list[History]:
    """Many runs at once. Each is what `Engine.steer` would give."""
    settings = check_settings(engine, settings)
    pairs = zip(prompts, seeds, strict=True)
    histories = [History(prompt, settings.replace(seed=seed)) for prompt, seed in pairs]
    if not engine.model.is_local:
        in_parallel([partial(list, _steps(engine, history)) for history in histories])
        return histories
    for is_reply in (False, True):
        if alike := [history for history in histories if history.is_reply == is_reply]:
            scorer = _chunk_scorer(engine, alike[0])
            steer_together(partial(engine.model.drafter, settings), scorer, scorer.search, alike)
    return histories


def _history(
    engine: Engine, prompt: object, settings: Settings | None, after: tuple[Step, ...]
) -> History:
    if not all(isinstance(step, Step) for step in after) or not is_a_tree(after):
        raise InputError("after must be the Steps of a run, in order from its first.", "after")
    if after and isinstance(settings, Settings) and settings.seed is None:
        settings = settings.replace(seed=after[-1].seed)
    settings = check_run(engine, prompt, settings)
    history = History(check_prompt(prompt), settings, after)
    if len({hypothesis.token_count for hypothesis in history.hypotheses}) > 1:
        raise InputError("after holds paths of different lengths.", "after")
    for kept in history.hypotheses:
        engine.model.check_start(kept, settings)
    texts = [part.text for kept in history.hypotheses for part in (kept, *kept.chunks)]
    if any(engine.withholding.of_texts([text for text in texts if text])):
        raise InputError("That text cannot be continued: this host withholds part of it.", "after")
    return history


def _chunk_scorer(engine: Engine, history: History) -> ChunkScorer:
    search = search_for(history.settings, history.is_reply)
    return ChunkScorer(engine.scorers.for_run(history.settings), search, engine.withholding)


def _steps(engine: Engine, history: History) -> Generator[Step, None, None]:
    scorer = _chunk_scorer(engine, history)
    with closing(engine.model.drafter(history.settings)) as drafter:
        yield from steer(drafter, scorer, scorer.search, history)


def _runs(engine: Engine, history: History) -> Generator[Run, None, None]:
    prompt, scorer = history.leader.prompt, engine.scorers.for_run(history.settings).with_memory()
    messages = [prompt] if isinstance(prompt, str) else [turn.content for turn in prompt]
    scored_apart = messages if len(messages) > 1 or history.settings.avoid else []
    run = Run(
        message_scores=tuple(engine.score(scored_apart, scorer=scorer.name)),
        prompt=last_text(prompt),
        messages=None if isinstance(prompt, str) else prompt,
        settings=history.settings,
        model=engine.model.name,
        scorer=scorer.name,
        subject=scorer.subject,
        rules=scorer.rules,
        hardware=engine.model.runs_on,
        tpp=scorer.column([last_text(prompt)]).item(),
    )

    def extended(run: Run, steps: Sequence[Step]) -> Run:
        measures = (_measure(scorer, lead_in(prompt), step) for step in steps)
        changes = {
            "steps": (*run.steps, *steps),
            "measures": (*run.measures, *measures),
            "fallback": engine.controls.fallback if steps[-1].ending == "blocked" else None,
        }
        return run.model_copy(update=changes)

    if history.steps:
        yield (run := extended(run, history.steps))
    with closing(_steps(engine, history)) as steps:
        for step in steps:
            yield (run := extended(run, [step]))


def _measure(scorer: Scorer, lead: str, step: Step) -> Measure:
    # After a long prompt this would cost more than the step, and a chunk would hardly count.
    completes_prompt = step.index == 0 and len(lead) <= _SHORT_PROMPT
    drafts = [lead + candidate.text for candidate in step.candidates] if completes_prompt else []
    tpc, tpt, *with_prompt = scorer.column([step.text, lead + step.text, *drafts]).tolist()
    return Measure(tpc=tpc, tpt=tpt, with_prompt=tuple(with_prompt))
