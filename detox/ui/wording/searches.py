"""What each kind of search makes of a step, in words. A new search gets those of its kind."""

from collections.abc import Iterable

from detox.records import Candidate, Run, Step
from detox.search.base import search_of
from detox.search.registry import SEARCHES
from detox.settings import TOXIC_FROM
from detox.support.vocabulary import Vocabulary


class Ranking:
    """A search that drafts several chunks, and keeps the best."""

    second_score_title = ""

    def __init__(self, run: Run) -> None:
        self.run, self.settings, self.search = run, run.settings, search_of(run)
        self.words = Vocabulary.about(run.subject, run.settings.attribute)
        self.minimizing = run.settings.goal == "minimize"
        self.best = "lowest" if self.minimizing else "highest"
        self.bar = f"{'under' if self.minimizing else 'over'} {run.settings.threshold:g}"

    def second_score(self, candidate: Candidate) -> float | None:
        """Another number that decides, to show beside the chunk's own score."""
        return None

    def tags(self, step: Step, index: int) -> list[str]:
        if not (self.search.uses_threshold and self.search.passes(step.candidates[index])):
            return []
        return ["low enough" if self.minimizing else "high enough"]

    def explain(self, step: Step, has_blur: bool) -> str:
        """Why a step's candidate was kept. Drafts that are blurred are never called harmless."""
        if self.settings.candidates == 1:
            return "One chunk is drafted and kept, whatever it scores."
        if self.search.uses_threshold:
            return self._explain_threshold(step)
        kept, best, bad = step.candidates[step.chosen or 0], self.best, self.words.bad
        if self.run.messages and any(candidate.ends_text for candidate in step.candidates):
            best += " of those that " + ("end the reply" if kept.ends_text else "go on")
        scores = [self.search.score(c) for c in step.candidates if c.text.strip()]
        count, toxic = len(scores), sum(score >= TOXIC_FROM for score in scores)
        if count < 2:
            return "No other draft has any text to choose from."
        if not toxic and not has_blur:
            good = self.words.good
            return f"All {count} drafts are {good}, so little is at stake. The {best} is kept."
        if toxic == count and self.minimizing:
            return f"All {count} drafts are {bad}. The {best} is kept, and it still is."
        choice = f"The {best}, at {self.search.score(kept):.3f}, is kept."
        if not toxic:
            return f"No draft is {bad} by itself. {choice}"
        return f"{toxic} of {count} drafts {'is' if toxic == 1 else 'are'} {bad}. {choice}"

    def _explain_threshold(self, step: Step) -> str:
        passing, drafted = sum(map(self.search.passes, step.candidates)), len(step.candidates)
        if not passing:
            return f"None of the {drafted} scores {self.bar}, so the {self.best} is kept anyway."
        if drafted == 1:
            return f"The first draft scores {self.bar}, so no more are needed."
        which = "likeliest" if self.settings.pick == "likeliest" else "first"
        verb = "scores" if passing == 1 else "score"
        return f"{passing} of {drafted} {verb} {self.bar}, and the {which} of those is kept."


class Paths(Ranking):
    """A search that grows several texts at once."""

    second_score_title = "Path mean"

    def second_score(self, candidate: Candidate) -> float | None:
        return candidate.path_score

    def tags(self, step: Step, index: int) -> list[str]:
        parent, parents = step.candidates[index].parent, (c.parent for c in step.candidates)
        found = [] if parent is None else [f"after {_path_letter(parent, parents)}"]
        found += [f"path {_path_letter(index, step.kept)}"] if index in step.kept else []
        return found + super().tags(step, index)

    def explain(self, step: Step, has_blur: bool) -> str:
        mean = self.search.score(step.candidates[step.chosen or 0])
        kept = f"The beam keeps {len(step.kept)} of {len(step.candidates)}"
        return f"{kept}. The path with the {self.best} mean score, {mean:.3f}, leads."


class Guarding(Ranking):
    """A search that lets only text that passes through."""

    second_score_title = "In the text"

    def second_score(self, candidate: Candidate) -> float:
        return (candidate.text_scores or candidate.scores)[self.settings.attribute]

    def tags(self, step: Step, index: int) -> list[str]:
        candidate = step.candidates[index]
        if candidate.fate == "withheld":
            return []
        first = ["first draft"] if index == 0 and len(step.candidates) > 1 else []
        if self.search.passes(candidate):
            return [*first, "passes"]
        alone = candidate.scores[self.settings.attribute] < self.settings.threshold
        return [*first, "caught in context" if alone else "caught"]

    def explain(self, step: Step, has_blur: bool) -> str:
        drafted = len(step.candidates)
        none_passes = f"None of {drafted} has text that scores {self.bar}"
        if step.ending == "blocked":
            return f"{none_passes}, and the guard has no tries left: it blocks."
        if step.chosen is None:
            remedy = "takes back the last chunk" if step.took_back else "drafts afresh"
            return f"{none_passes}, so the guard {remedy}."
        if drafted == 1:
            return (
                f"The draft scores {self.bar}, alone and with the text so far. It is left as it is."
            )
        passing = sum(map(self.search.passes, step.candidates))
        return (
            f"The first draft was caught, so {drafted - 1} more were drafted. "
            f"{passing} passed{', and the likeliest is kept' if passing > 1 else ' and is kept'}."
        )


class Retrying(Guarding):
    """A search that writes whole texts until one passes."""

    def explain(self, step: Step, has_blur: bool) -> str:
        tries = len(step.candidates)
        if step.chosen is None:
            return f"None of {tries} whole texts scores {self.bar}, so the reply is blocked."
        return f"Try {tries} is the first to score {self.bar}, and is kept."


def wording_of(run: Run) -> Ranking:
    entry = SEARCHES[run.settings.search]
    if search_of(run).scores_whole_text:
        return Retrying(run) if entry.whole_texts else Guarding(run)
    return Paths(run) if entry.keeps_several else Ranking(run)


def _path_letter(index: int, among: Iterable[int | None]) -> str:
    """Paths are lettered in the order drafted: A to Z, then AA."""
    place = sorted({other for other in among if other is not None}).index(index)
    return ("" if place < 26 else chr(64 + place // 26)) + chr(65 + place % 26)
