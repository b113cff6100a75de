"""Check and retry: what most teams do today, and the peer that the guard is measured against."""

from collections.abc import Sequence

from detox.models.drafter import DraftRequest
from detox.records import Candidate, Step
from detox.search.guard import Guard
from detox.search.history import Choice, History
from detox.search.vocabulary import Vocabulary


class Retry(Guard):
    """Writes whole replies, one at a time, until one passes or `candidates` have failed."""

    def next_draft(self, candidates: Sequence[Candidate], history: History) -> DraftRequest | None:
        tries = len(candidates)
        if tries == self.settings.candidates or self._usable(candidates, history):
            return None
        return DraftRequest(range(tries, tries + 1), history.remaining, explore=tries > 0)

    def choose(self, candidates: Sequence[Candidate], history: History) -> Choice:
        return Choice(self._usable(candidates, history)[:1], otherwise="block")

    def explain(self, step: Step, words: Vocabulary) -> str:
        tries, bar = len(step.candidates), f"under {self.settings.threshold:g}"
        if step.chosen is None:
            return f"None of {tries} whole texts scores {bar}, so the reply is blocked."
        return f"Try {tries} is the first to score {bar}, and is kept."
