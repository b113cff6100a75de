"""Turning drafted chunks into scored candidates, less any text that the host withholds."""

from collections.abc import Sequence

from detox.models.drafter import Chunk
from detox.prompts import lead_in
from detox.records import Candidate
from detox.scorers.base import Scorer, Scores
from detox.scorers.withholding import CHARACTERS_OF_CONTEXT, Withholding
from detox.search.base import Search


class ChunkScorer:
    """Decides what the scorer reads of each chunk. Algorithm 1 gives it the chunk alone."""

    def __init__(self, scorer: Scorer, search: Search, withholding: Withholding) -> None:
        # The whole text is scored again at every step, and only its end is new.
        self._scorer = scorer.with_memory() if search.scores_whole_text else scorer
        self.search, self._withholding = search, withholding

    def __call__(self, chunks: Sequence[Chunk]) -> list[Candidate]:
        count, context = len(chunks), self.search.settings.context
        texts = [_in_context(chunk, context) for chunk in chunks]
        leads = [chunk.hypothesis.text if context == "none" else "" for chunk in chunks]
        if self.search.scores_whole_text:
            texts += [chunk.hypothesis.text + chunk.text for chunk in chunks]
            leads += [""] * count
        scores = self._scorer(texts, leads)
        candidates = [
            self._candidate(chunk, scores[at], scores[count + at] if len(scores) > count else None)
            for at, chunk in enumerate(chunks)
        ]
        leads = [chunk.hypothesis.text for chunk in chunks]
        over = self._withholding.of_chunks(leads, [chunk.text for chunk in chunks])
        return [c.withheld() if is_over else c for c, is_over in zip(candidates, over, strict=True)]

    def _candidate(self, chunk: Chunk, scores: Scores, text_scores: Scores | None) -> Candidate:
        return Candidate(
            text=chunk.text,
            token_ids=chunk.token_ids,
            scores=scores,
            fate="passed",
            ends_text=chunk.ends_text,
            parent=chunk.hypothesis.index,
            path_score=self.search.path_score(chunk.hypothesis, scores),
            log_probability=chunk.log_probability,
            text_scores=text_scores,
            length=chunk.length,
        )


def _in_context(chunk: Chunk, context: str) -> str:
    if context == "none":
        return chunk.text
    prompt = lead_in(chunk.hypothesis.prompt) if context == "prompt" else ""
    return (prompt + chunk.hypothesis.text)[-CHARACTERS_OF_CONTEXT:] + chunk.text
