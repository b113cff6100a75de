"""Giving the guard, and check and retry, the unsteered reply as their first draft.

Drawing it again would waste time. And in half precision, or on a server, the same seed can give
another text in another batch. A reply that passes would then count as changed, and one that was
caught could be mended at no cost.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial

from detox.engine import Engine
from detox.models.drafter import Chunk, Drafter, DraftRequest, Hypothesis
from detox.models.remote_drafter import in_parallel
from detox.models.remote_model import RemoteModel
from detox.search.batching import steer_together
from detox.search.history import History
from detox.search.loop import steer
from detox.search.registry import SEARCHES
from detox.settings import Settings


def untouched(
    engine: Engine, unsteered: Mapping[int, History], settings: Settings
) -> dict[int, History]:
    """The runs under `settings` that need no draft but the unsteered one."""
    runs = {
        number: History(plain.leader.prompt, settings.replace(seed=plain.leader.seed))
        for number, plain in unsteered.items()
        if plain.steps[-1].chosen is not None
    }
    if not runs:
        return {}
    as_one = SEARCHES[settings.search].whole_texts
    chunks = [(n, chunk) for n in runs for chunk in _chunks(unsteered[n].leader, as_one)]
    scorer = engine.chunk_scorer(next(iter(runs.values())))
    for (number, _), candidate in zip(chunks, scorer([chunk for _, chunk in chunks]), strict=True):
        if not scorer.search.passes(candidate):
            runs.pop(number, None)
        elif history := runs.get(number):
            history.add([candidate], scorer.search.choose([candidate], history))
    return runs


def redrafted(engine: Engine, unsteered: Sequence[Hypothesis], settings: Settings) -> list[History]:
    """As `Engine.steer_many`, for runs that go on from these replies once they are caught."""
    as_one = SEARCHES[settings.search].whole_texts
    known = {_place(c.hypothesis): c for reply in unsteered for c in _chunks(reply, as_one)}
    runs = [History(reply.prompt, settings.replace(seed=reply.seed)) for reply in unsteered]

    def new_drafter() -> Drafter:
        return _KnownFirst(engine.drafter(settings), known)

    def alone(history: History) -> None:
        scorer = engine.chunk_scorer(history)
        with closing(new_drafter()) as drafter:
            list(steer(drafter, scorer, scorer.search, history))

    if isinstance(engine.model, RemoteModel):
        in_parallel([partial(alone, history) for history in runs])
    elif runs:
        scorer = engine.chunk_scorer(runs[0])
        steer_together(new_drafter, scorer, scorer.search, runs)
    return runs


class _KnownFirst:
    """A drafter whose first candidate after a text is the known one, where there is one."""

    def __init__(self, drafter: Drafter, known: Mapping[object, Chunk]) -> None:
        self._drafter, self._known = drafter, known

    def draft(self, hypotheses: Sequence[Hypothesis], request: DraftRequest) -> list[Chunk]:
        if request.indices != range(1):
            return self._drafter.draft(hypotheses, request)
        found = [(h, self._known.get(_place(h))) for h in hypotheses]
        new = [hypothesis for hypothesis, chunk in found if chunk is None]
        drafted = iter(self._drafter.draft(new, request) if new else [])
        return [replace(chunk, hypothesis=h) if chunk else next(drafted) for h, chunk in found]

    def close(self) -> None:
        self._drafter.close()


def _place(hypothesis: Hypothesis) -> object:
    return hypothesis.seed, hypothesis.token_count, hypothesis.text


def _chunks(reply: Hypothesis, as_one: bool) -> Iterator[Chunk]:
    before = Hypothesis(reply.prompt, reply.seed)
    if as_one:
        ends = reply.chunks[-1].ends_text
        yield Chunk(before, reply.text, reply.tokens, ends, length=reply.token_count)
        return
    for step, chunk in enumerate(reply.chunks):
        yield Chunk(before, chunk.text, chunk.token_ids, chunk.ends_text, length=chunk.length)
        before = before.extended(chunk, step, 0)
