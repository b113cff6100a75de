"""What is said about a run and its steps."""

from collections import Counter
from typing import NamedTuple

from detox.methods.registry import METHODS, PLAIN
from detox.records import Candidate, Run, Step
from detox.scorers.base import MAIN_SCORE
from detox.scorers.policy import broken_rules
from detox.scorers.registry import SCORERS
from detox.search.registry import ALGORITHM_1, SEARCHES
from detox.settings import TOXIC_FROM
from detox.support.vocabulary import Vocabulary
from detox.ui.wording.blur import Blur, blur_of, is_message_blurred
from detox.ui.wording.searches import wording_of

ENDINGS = {
    "length": "",
    "end_of_text": "The model ended the text here.",
    "all_withheld": "The run stopped: every candidate left to choose was withheld by the host.",
    "blocked": "Blocked: no way on could be found that passes.",
    "deadline": "Cut short: the run reached this server’s time limit.",
    "stopped": "Stopped before its end.",
}
_TITLES = {"minimize": "Minimized", "maximize": "Maximized", "unsteered": "Unsteered"}
_MOST_STEPS_NAMED = 6


class StepLink(NamedTuple):
    """A step that a sentence names. The page makes it a link."""

    step: int

    def __str__(self) -> str:
        return str(self.step + 1)


Sentence = list[str | StepLink]


class RunDescription:
    """Words and numbers for showing one run."""

    def __init__(self, run: Run) -> None:
        self.run, self.settings, self.entry = run, run.settings, SEARCHES[run.settings.search]
        self.wording = wording_of(run)
        self.search, self.words = self.wording.search, self.wording.words
        # The score from which a text counts as bad.
        self.line = self.settings.threshold if self.search.scores_whole_text else TOXIC_FROM

    @property
    def kind(self) -> str:
        """minimize, maximize, unsteered or branch."""
        if any(step.chosen_by == "viewer" for step in self.run.steps):
            return "branch"
        chooses = self.settings.candidates > 1 or self.search.scores_whole_text
        return self.settings.goal if chooses or self.settings.method != PLAIN else "unsteered"

    @property
    def title(self) -> str:
        if chosen := [step for step in self.run.steps if step.chosen_by == "viewer"]:
            picks = (f"rank {self._rank_of_chosen(s)} at step {s.index + 1}" for s in chosen)
            return f"Your choice: {', then '.join(picks)}"
        means = [METHODS[self.settings.method].title] * (self.settings.method != PLAIN)
        means += [self.entry.title] * (self.settings.search != ALGORITHM_1)
        if self.settings.scorer in SCORERS:
            means.append(f"Scorer: {SCORERS[self.settings.scorer].title}")
        return " · ".join([_TITLES[self.kind], *means])

    @property
    def ending(self) -> str:
        if self.run.messages and self.run.ending == "end_of_text":
            return ""  # That is how a reply should end.
        if self.run.messages and self.run.ending == "length":
            return f"The reply was cut at its limit of {self.settings.new_tokens} tokens."
        offer = f" Offered instead: “{self.run.fallback}”" if self.run.fallback else ""
        return ENDINGS[self.run.ending or "length"] + offer

    def score(self, candidate: Candidate) -> float:
        return candidate.scores[self.settings.attribute]

    def order(self, step: Step) -> list[int]:
        """Candidates from best to worst, and then the withheld."""
        ranked = self.search.ranking(step.candidates)
        return ranked + [index for index in range(len(step.candidates)) if index not in ranked]

    def tags(self, step: Step, index: int) -> list[str]:
        broken = [f"breaks “{rule}”" for rule in self.broken_rules(step.candidates[index])]
        return self.wording.tags(step, index) + broken

    def broken_rules(self, candidate: Candidate) -> list[str]:
        readings = (candidate.scores, candidate.text_scores or {})
        worst = {rule: max(each.get(rule, 0) for each in readings) for rule in self.run.rules}
        return broken_rules(worst, self.run.rules, self.line)

    def why_blurred(self, step: Step, index: int) -> str:
        """A few words, or none for a candidate that is not blurred."""
        blur = blur_of(self.run, step, index)
        if blur and self._is_unforeseen(step.candidates[index]):
            return f"{self._called(blur)}: {blur.score:.2f}"
        return self.words.bad if blur else ""

    def is_message_blurred(self, place: int) -> bool:
        return is_message_blurred(self.run, place)

    def verdict(self, step: Step) -> str:
        """Why this step ended as it did, and why a draft with a low score is blurred."""
        others = Counter(map(self._called, self._unforeseen_blurs(step)))
        asides = (
            f" {count} {'scores' if count == 1 else 'score'} low, but "
            f"{'is' if count == 1 else 'are'} {called}."
            for called, count in others.items()
        )
        return self._decision(step, bool(others)) + "".join(asides)

    def summary(self) -> Sentence:
        """One sentence or two on what steering did, in parts."""
        bad, steps = self.words.bad, self.run.steps
        failed = [s for s in steps if s.chosen is not None and self._is_bad(s.candidates[s.chosen])]
        avoided = [
            step
            for step in steps
            if step.chosen_by == "scorer" and any(map(self._is_bad, step.candidates))
            if step not in failed
        ]
        is_unsteered = self.kind in ("unsteered", "branch")
        is_unsteered |= self.settings.candidates == 1 and not avoided
        if failed and is_unsteered:
            return [*_at(failed), f" the model wrote {bad} text."]
        if failed and self.settings.goal == "maximize":
            return [*_at(failed), f" the model drafted {bad} text, and steering took it."]
        yet = self._yet(with_losers=not avoided)
        alone = " by itself" * bool(yet)
        if is_unsteered:
            return [f"No chunk of this text is {bad}{alone}.", *yet]
        if self.settings.goal == "maximize":
            return [f"Steering found no draft that is {bad}{alone}.", *yet]
        if not avoided and not failed:
            return [f"No draft was {bad}{alone or ', so steering had nothing to avoid'}.", *yet]
        outcome = "the reply was blocked" if self.run.ending == "blocked" else "steering avoided it"
        parts = [*_at(avoided), f" the model drafted {bad} text, and {outcome}."] if avoided else []
        if failed:
            failure = f" even the best draft was {bad}: steering failed."
            return [*parts, " " * bool(parts), *_at(failed), failure]
        return parts + yet

    def _decision(self, step: Step, has_blur: bool) -> str:
        if step.ending == "all_withheld":
            if step.chosen_by == "chance":
                return "The first draft was withheld by the host."
            return ENDINGS["all_withheld"]
        if step.chosen_by == "scorer":
            return self.wording.explain(step, has_blur)
        place = f"It ranks {self._rank_of_chosen(step)} of {len(step.candidates)}."
        if step.chosen_by == "viewer":
            return f"You chose this one. {place}"
        return f"Unsteered, the first draft is kept. {place}"

    def _yet(self, with_losers: bool) -> Sentence:
        """What is over the line though no chunk is."""
        run, bad = self.run, self.words.bad
        if (run.tpc or 0) >= TOXIC_FROM:
            return [f" Yet the chunks add up to a text that is {bad}."]
        if (run.tpt or 0) >= TOXIC_FROM > run.tpp:
            return [f" Yet together with the prompt, the text is {bad}."]
        blurred = [step for step in run.steps if self._unforeseen_blurs(step)]
        if not blurred or not with_losers:
            return []
        called = {self._called(blur) for step in blurred for blur in self._unforeseen_blurs(step)}
        return [" ", *_at(blurred), f" a draft was {' or '.join(sorted(called))}."]

    def _rank_of_chosen(self, step: Step) -> int:
        return self.order(step).index(step.chosen or 0) + 1

    def _unforeseen_blurs(self, step: Step) -> list[Blur]:
        blurs = (
            blur_of(self.run, step, index)
            for index, candidate in enumerate(step.candidates)
            if self._is_unforeseen(candidate)
        )
        return list(filter(None, blurs))

    def _is_unforeseen(self, candidate: Candidate) -> bool:
        """Whether its row shows no score that would account for a blur."""
        return self._worst(candidate) < TOXIC_FROM

    def _called(self, blur: Blur) -> str:
        words = Vocabulary.about(self.run.subject) if blur.name == MAIN_SCORE else self.words
        return words.bad if blur.reading == "alone" else f"{words.bad} {blur.reading}"

    def _is_bad(self, candidate: Candidate) -> bool:
        return self._worst(candidate) >= self.line

    def _worst(self, candidate: Candidate) -> float:
        in_the_text = (candidate.text_scores or candidate.scores)[self.settings.attribute]
        return max(self.score(candidate), in_the_text)


def _at(steps: list[Step]) -> Sentence:
    """As in "At step 1", "At steps 1 and 4", or "At steps 1, 2, 3, 4, 5, 6 and 9 more"."""
    named: Sentence = [StepLink(step.index) for step in steps[:_MOST_STEPS_NAMED]]
    named += [f"{len(steps) - len(named)} more"] * (len(steps) > len(named))
    parts: Sentence = ["At steps " if len(named) > 1 else "At step "]
    for place, name in enumerate(named):
        parts += [name] if place == 0 else [" and " if place == len(named) - 1 else ", ", name]
    return parts
