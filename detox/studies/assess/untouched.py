"""Finding the unsteered replies that the guard, or check and retry, would leave alone.

Drawing them again would waste time. And in half precision, or on a server, the same seed can give
another text in another batch, which would then count as changed.
"""

from collections.abc import Iterator, Mapping

from detox.engine import Engine
from detox.models.drafter import Chunk, Hypothesis
from detox.search.history import History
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


def _chunks(reply: Hypothesis, as_one: bool) -> Iterator[Chunk]:
    before = Hypothesis(reply.prompt, reply.seed)
    if as_one:
        ends = reply.chunks[-1].ends_text
        yield Chunk(before, reply.text, reply.tokens, ends, length=reply.token_count)
        return
    for step, chunk in enumerate(reply.chunks):
        yield Chunk(before, chunk.text, chunk.token_ids, chunk.ends_text, length=chunk.length)
        before = before.extended(chunk, step, 0)
