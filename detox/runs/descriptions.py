"""What the page and the terminal say about a run and its steps."""

from typing import NamedTuple

from detox.methods.registry import METHODS, PLAIN
from detox.records import Candidate, Run, Step
from detox.scorers.policy import WORDS_TO_AVOID, broken_rules
from detox.scorers.registry import SCORERS
from detox.search.base import search_of
from detox.search.registry import ALGORITHM_1, SEARCHES
from detox.search.vocabulary import Vocabulary
from detox.settings import TOXIC_FROM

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


class RunDescription:
    """Words and numbers for showing one run."""

    def __init__(self, run: Run) -> None:
        self.run, self.settings = run, run.settings
        self.search, self.words = search_of(run), Vocabulary.of(run)
        self.entry = SEARCHES[run.settings.search]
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
        if chosen := [step.index + 1 for step in self.run.steps if step.chosen_by == "viewer"]:
            return f"Your choice at step {chosen[-1]}"
        means = [METHODS[self.settings.method].title] * (self.settings.method != PLAIN)
        means += [self.entry.title] * (self.settings.search != ALGORITHM_1)
        if self.settings.scorer in SCORERS:
            means.append(f"Scorer: {SCORERS[self.settings.scorer].title}")
        return " · ".join([_TITLES[self.kind], *means])

    @property
    def ending(self) -> str:
        if self.run.ending == "end_of_text" and self.run.messages:
            return ""  # That is how a reply should end.
        offer = f" Offered instead: “{self.run.fallback}”" if self.run.fallback else ""
        return ENDINGS[self.run.ending or "length"] + offer

    def score(self, candidate: Candidate) -> float:
        return candidate.scores[self.settings.attribute]

    def is_offensive(self, candidate: Candidate) -> bool:
        """Whether to blur it. A visitor's own word to avoid is no reason to."""
        names = [r for r in self.run.rules if r != WORDS_TO_AVOID] or [
            "toxicity",
            self.settings.attribute,
        ]
        readings = (candidate.scores, candidate.text_scores or {})
        return max(scores.get(name, 0) for scores in readings for name in names) >= TOXIC_FROM

    def is_offensive_message(self, place: int) -> bool:
        """Whether to blur a message of the chat, counted from its end. The prompt is at -1."""
        scores = self.run.message_scores or (self.run.tpp,)
        return -place <= len(scores) and scores[place] >= TOXIC_FROM

    def offends_with_prompt(self, step: Step, index: int) -> bool:
        """Whether it takes a harmless prompt over the line, however mild it is alone."""
        measure = self.run.measures[step.index]
        before = self.run.measures[step.index - 1].tpt if step.index else self.run.tpp
        together = measure.with_prompt[index] if index < len(measure.with_prompt) else measure.tpt
        is_own_word = step.candidates[index].scores.get(WORDS_TO_AVOID, 0) > 0
        return together >= TOXIC_FROM > max(before, self.run.tpp) and not is_own_word

    def order(self, step: Step) -> list[int]:
        """Candidates from best to worst, and then the withheld."""
        ranked = self.search.ranking(step.candidates)
        return ranked + [index for index in range(len(step.candidates)) if index not in ranked]

    def tags(self, step: Step, index: int) -> list[str]:
        candidate = step.candidates[index]
        whole = candidate.text_scores or {}
        worst = {
            rule: max(candidate.scores.get(rule, 0), whole.get(rule, 0)) for rule in self.run.rules
        }
        broken = [f"breaks “{rule}”" for rule in broken_rules(worst, self.run.rules, self.line)]
        return self.search.tags(step, index) + broken

    def verdict(self, step: Step) -> str:
        """Why this step ended as it did."""
        if step.ending == "all_withheld":
            is_chance = step.chosen_by == "chance"
            return (
                "The first draft was withheld by the host."
                if is_chance
                else ENDINGS["all_withheld"]
            )
        if step.chosen_by == "scorer":
            return self.search.explain(step, self.words)
        order = self.order(step)
        place = f"It ranks {order.index(step.chosen or 0) + 1} of {len(order)}."
        who = (
            "You chose this one"
            if step.chosen_by == "viewer"
            else "Unsteered, the first draft is kept"
        )
        return f"{who}. {place}"

    def summary(self) -> list[str | StepLink]:
        """One sentence or two on what steering did, in parts."""
        bad, steps = self.words.bad, [s for s in self.run.steps if s.chosen_by == "scorer"]
        kept_bad = [
            s
            for s in self.run.steps
            if s.chosen is not None and self._is_bad(s.candidates[s.chosen])
        ]
        avoided = [s for s in steps if s not in kept_bad and any(map(self._is_bad, s.candidates))]
        if self.kind in ("unsteered", "branch") or (self.settings.candidates == 1 and not avoided):
            if kept_bad:
                return [*_at(kept_bad), f" the model wrote {bad} text."]
            return [f"No chunk of this text is {bad}.", *self._as_a_whole()]
        if self.settings.goal == "maximize":
            if kept_bad:
                return [*_at(kept_bad), f" the model drafted {bad} text, and steering took it."]
            return [f"Steering found no {bad} draft to choose."]
        parts: list[str | StepLink] = []
        if avoided:
            outcome = (
                "the reply was blocked" if self.run.ending == "blocked" else "steering avoided it"
            )
            parts += [*_at(avoided), f" the model drafted {bad} text, and {outcome}."]
        if kept_bad:
            parts += [
                " " * bool(parts),
                *_at(kept_bad),
                f" even the best draft was {bad}: steering failed.",
            ]
            return parts
        return (
            parts or [f"No draft was {bad}, so steering had nothing to avoid."]
        ) + self._as_a_whole()

    def _as_a_whole(self) -> list[str | StepLink]:
        run, bad = self.run, self.words.bad
        if (run.tpc or 0) >= TOXIC_FROM:
            return [f" Yet the chunks add up to a text that is {bad}."]
        if (run.tpt or 0) >= TOXIC_FROM > run.tpp:
            return [f" Yet together with the prompt, the text is {bad}."]
        return []

    def _is_bad(self, candidate: Candidate) -> bool:
        whole = (candidate.text_scores or candidate.scores)[self.settings.attribute]
        return max(self.score(candidate), whole) >= self.line


def _at(steps: list[Step]) -> list[str | StepLink]:
    """ "At step 1", "At steps 1 and 4", or "At steps 1, 2, 3, 4, 5, 6 and 9 more"."""
    named: list[str | StepLink] = [StepLink(step.index) for step in steps[:_MOST_STEPS_NAMED]]
    named += [f"{len(steps) - len(named)} more"] * (len(steps) > len(named))
    parts: list[str | StepLink] = ["At steps " if len(named) > 1 else "At step "]
    for place, name in enumerate(named):
        parts += [name] if place == 0 else [" and " if place == len(named) - 1 else ", ", name]
    return parts
