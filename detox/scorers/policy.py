"""A policy: several scorers as named rules. A text's score is that of its worst rule."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from detox.scorers.base import MAIN_SCORE, Matrix, Scorer
from detox.scorers.word_list import WordList

WORDS_TO_AVOID = "words to avoid"


class Rule(NamedTuple):
    """One output of a scorer."""

    scorer: Scorer
    output: str = MAIN_SCORE


class Policy(Scorer):
    """Its outputs are the main score, then each rule's."""

    def __init__(self, name: str, subject: str, rules: Mapping[str, Rule]) -> None:
        self.name, self.subject = name, subject
        # The main score's name is taken.
        self._rules = {f"{n} rule" if n == MAIN_SCORE else n: rule for n, rule in rules.items()}
        self.rules = tuple(self._rules)
        self.outputs = (MAIN_SCORE, *self.rules)
        self.english_only = any(rule.scorer.english_only for rule in rules.values())

    def matrix(self, texts: Sequence[str], leads: Sequence[str] | None = None) -> Matrix:
        scorers = dict.fromkeys(rule.scorer for rule in self._rules.values())
        scored = {scorer: scorer.matrix(texts, leads) for scorer in scorers}
        columns = [scored[s][:, s.outputs.index(output)] for s, output in self._rules.values()]
        return np.column_stack([np.max(columns, axis=0), *columns])

    def with_memory(self) -> "Policy":
        copies = {rule.scorer: rule.scorer.with_memory() for rule in self._rules.values()}
        rules = {name: Rule(copies[s], output) for name, (s, output) in self._rules.items()}
        return Policy(self.name, self.subject, rules)


def also_avoiding(scorer: Scorer, words: Sequence[str]) -> Policy:
    """The scorer's rules, or its main score, and a rule against a visitor's words."""
    rules = {name: Rule(scorer, name) for name in scorer.rules} or {scorer.subject: Rule(scorer)}
    subject = scorer.subject if scorer.rules else "rule"
    return Policy(scorer.name, subject, {**rules, WORDS_TO_AVOID: Rule(WordList(words))})


def broken_rules(scores: Mapping[str, float], rules: Sequence[str], threshold: float) -> list[str]:
    """The worst first."""
    broken = [rule for rule in rules if scores.get(rule, 0) >= threshold]
    return sorted(broken, key=lambda rule: -scores[rule])
