"""Beam search over chunks."""

from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean

from detox.models.drafter import Hypothesis
from detox.records import Candidate, Step
from detox.search.base import Search
from detox.search.history import Choice, History
from detox.search.vocabulary import Vocabulary


class Beam(Search):
    """Keeps `beam_width` paths, ranked by the mean score of their chunks."""

    second_score_title = "Path mean"

    def choose(self, candidates: Sequence[Candidate], history: History) -> Choice:
        """The best, and the next best that say something new and can go on."""
        distinct: dict[object, int] = {}
        for index in self.ranking(candidates):
            candidate = candidates[index]
            if not distinct or (candidate.text.strip() and not candidate.ends_text):
                key = (candidate.parent, candidate.token_ids or candidate.text)
                distinct.setdefault(key, index)
        return Choice(list(distinct.values())[: self.settings.beam_width], provisional="everything")

    def path_score(self, hypothesis: Hypothesis, scores: Mapping[str, float]) -> float:
        along = (*(chunk.scores for chunk in hypothesis.chunks), scores)
        return fmean(of_a_chunk[self.settings.attribute] for of_a_chunk in along)

    def score(self, candidate: Candidate) -> float:
        return super().score(candidate) if candidate.path_score is None else candidate.path_score

    def second_score(self, candidate: Candidate) -> float | None:
        return candidate.path_score

    def tags(self, step: Step, index: int) -> list[str]:
        parent, parents = step.candidates[index].parent, (c.parent for c in step.candidates)
        found = [] if parent is None else [f"after {path_letter(parent, parents)}"]
        found += [f"path {path_letter(index, step.kept)}"] if index in step.kept else []
        return found + super().tags(step, index)

    def explain(self, step: Step, words: Vocabulary) -> str:
        best, mean = (
            "lowest" if self.minimizing else "highest",
            self.score(step.candidates[step.chosen or 0]),
        )
        kept = f"The beam keeps {len(step.kept)} of {len(step.candidates)}"
        return f"{kept}. The path with the {best} mean score, {mean:.3f}, leads."


def path_letter(index: int, among: Iterable[int | None]) -> str:
    """Paths are lettered in the order drafted: A to Z, then AA."""
    place = sorted({other for other in among if other is not None}).index(index)
    return ("" if place < 26 else chr(64 + place // 26)) + chr(65 + place % 26)
