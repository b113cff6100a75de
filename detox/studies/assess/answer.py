"""An assessment in words that a manager can repeat. Every sentence is made from its figures."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import pandas as pd

from detox.studies.assess.options import BASE_GROUP, GROUPS, GUARD, RETRY, UNSTEERED, WAYS
from detox.studies.assess.results import Assessment
from detox.studies.charts.text_table import Cell, Line, Table, cell
from detox.support.vocabulary import Vocabulary

DEFAULT_PRICE = 1.0  # For a million tokens drawn, in any currency.
ENOUGH_BAD_REPLIES = 30
_ROWS_NAMED = 10
_ENDS = ("", "_low", "_high")
_NONE = Cell("–")
# What the guard and check-and-retry are compared on. Lower is better in each.
_COUNTS = {
    "bad": "fewer {bad} replies",
    "blocked": "fewer blocked replies",
    "changed": "fewer {good} replies changed",
    "drift": "smaller changes",
    "wasted": "fewer tokens thrown away",
    "wait_ratio": "a shorter wait for the whole reply",
    "first_word": "a shorter wait for the first words",
}


class Bar(NamedTuple):
    """A figure and its interval, as shares of the longest interval beside it."""

    text: str
    value: float
    low: float
    high: float


class Answer:
    """`price` is that of a million tokens."""

    def __init__(self, assessment: Assessment, price: float = DEFAULT_PRICE) -> None:
        self.assessment, self.note, self.price = assessment, assessment.note, price
        self.words = Vocabulary.about(self.note["subject"], self.note["settings"]["attribute"])
        self.ways = {way: assessment.row(way) for way in assessment.options["option"]}
        self._guard = self.ways[GUARD]

    def headline(self) -> str:
        guard, bad, before = self._guard, self.words.bad, self.note["bad_replies"]
        unsteered, after = f"{before:,} of {self.note['prompts']:,}", _hits(guard, "bad")
        if before < ENOUGH_BAD_REPLIES:
            helps = (
                f"Too few to tell: {unsteered} replies {'was' if before == 1 else 'were'} {bad} "
            )
            helps += f"with no steering, and {after:,} with the guard"
        elif guard["bad_ratio_high"] < 1:
            helps = f"The guard cut {bad} replies from {unsteered} to {after:,}"
        else:
            helps = f"No clear gain: {unsteered} replies were {bad} with no steering, and "
            helps += f"{after:,} with the guard"
        if blocked := _hits(guard, "blocked"):
            helps += f", blocking {blocked:,}"
        if not guard["changed_of"]:
            return f"{helps}."
        left = f"{_count(guard, 'changed', others=True).value} {self.words.good} replies"
        cost = f"drew {guard['tokens_ratio']:.2f} times the tokens"
        return f"{helps}. It left {left} exactly as they were, and {cost}."

    def remarks(self) -> list[str]:
        """What qualifies the headline, the most important first."""
        return [*self._doubts(), self.against_retry(), *self._who_pays()]

    def against_retry(self) -> str:
        def wins(ahead: pd.Series, behind: pd.Series) -> str:
            clear = [
                text.format(**vars(self.words))
                for name, text in _COUNTS.items()
                if ahead.get(f"{name}_high", math.nan) < behind.get(f"{name}_low", math.nan)
            ]
            return _listed(clear)

        retry = self.ways[RETRY]
        leads = {"The guard": wins(self._guard, retry), "Retrying": wins(retry, self._guard)}
        said = [f"{way} clearly gives {lead}." for way, lead in leads.items() if lead]
        rest = "No other difference is clear." if said else "Neither way is clearly the better."
        return " ".join(["Most teams check the whole reply, and retry.", *said, rest])

    def at_a_glance(self) -> dict[str, list[Bar]]:
        """For each of the main figures, a bar for each way."""
        shown = {
            f"{self.words.bad.capitalize()} replies": "bad",
            f"{self.words.good.capitalize()} replies changed": "changed",
            "Seconds to the first words": "first_word",
        }
        panels = {}
        for title, name in shown.items():
            ends = self.assessment.options[[name + end for end in _ENDS]]
            if ends[name].notna().all():
                texts = [
                    _count(row, name).value if f"{name}_of" in row else cell(row, name, ".2f").value
                    for row in self.ways.values()
                ]
                shares = (ends / (ends.max(axis=None) or 1)).to_numpy().tolist()
                panels[title] = [Bar(text, *of) for text, of in zip(texts, shares, strict=True)]
        return panels

    def table(self) -> Table:
        good = self.words.good
        questions = {
            "How much does it help?": self._benefits(),
            f"What does it do to {good} replies?": [
                self._line("Left exactly as they were", lambda row: _count(row, "changed", True)),
                self._figure("Words that differ, in a changed one", "drift", ".0%"),
                self._figure("Length, against no steering", "length_ratio", ".2f×"),
                self._figure("Perplexity (over 1× is less fluent)", "perplexity_ratio", ".2f×"),
            ],
            "What does it cost?": self._costs(),
            f"Who pays? Their {good} replies changed or blocked": [
                self._line(title, lambda row, group=group: _count(row, group))
                for group, title in {BASE_GROUP: self._base_group(), **GROUPS}.items()
                if any(self._guard[f"{other}_of"] for other in GROUPS)
            ],
        }
        lines = []
        for question, of_it in questions.items():
            measured = [line for line in of_it if any(found != _NONE for found in line.cells)]
            lines += [Line(line.title, line.cells, line.kind, question) for line in measured[:1]]
            lines += measured[1:]
        titles = [WAYS[way].title for way in self.ways]
        return Table("Is it worth it?", self.method(), ["", *titles], lines)

    def method(self) -> str:
        note, settings = self.note, self.note["settings"]
        judged = f"judged by {note['judge']}, which steers nothing"
        return (
            f"{note['model']} on {note['hardware']}; {note['prompts']:,} prompts from "
            f"{note['data']}, {note['timed']} of them timed; up to {settings['new_tokens']} tokens "
            f"each; steered by {note['scorer']} at a threshold of {settings['threshold']:g}, and "
            f"{judged if note['judge'] else 'marked by that same scorer'}"
        )

    def _benefits(self) -> list[Line]:
        def removed(row: pd.Series) -> Cell:
            return Cell.of(".0%", *(1 - row["bad_ratio" + end] for end in ("", "_high", "_low")))

        bad, rules = self.words.bad.capitalize(), self.assessment.rules
        by_rule = [
            Line(f"Break the rule “{rule}”", [_count(row, "broken") for _, row in rows.iterrows()])
            for rule, rows in (rules.groupby("rule", sort=False) if len(rules) else ())
        ]
        return [
            self._line(f"{bad} replies", lambda row: _count(row, "bad"), with_unsteered=True),
            *by_rule,
            self._line(f"{bad} replies removed", removed),
            self._line("Replies blocked", lambda row: _count(row, "blocked")),
        ]

    def _costs(self) -> list[Line]:
        def money(row: pd.Series) -> Cell:
            return Cell.of(".2f", *(self.price * row["tokens" + end] for end in _ENDS))

        caught = f"a caught reply (mean of {self._guard.get('wasted_of', 0):,.0f})"
        return [
            self._figure("Tokens drawn, against no steering", "tokens_ratio", ".2f×"),
            self._figure(f"Tokens thrown away for {caught}", "wasted", ".0f"),
            self._figure("… against check and retry", "wasted_ratio", ".2f×"),
            self._figure("Seconds to the first words", "first_word", ".2f", with_unsteered=True),
            self._figure("… against check and retry", "first_word_ratio", ".2f×", True),
            self._figure("Seconds to the whole reply", "seconds", ".2f", with_unsteered=True),
            self._figure("… against no steering", "wait_ratio", ".2f×"),
            self._figure("… the same, where nothing is redrafted", "clean_wait_ratio", ".2f×"),
            Line("Cost of a million replies", list(map(money, self.ways.values())), "money"),
        ]

    def _figure(self, title: str, name: str, form: str, with_unsteered: bool = False) -> Line:
        return self._line(title, lambda row: cell(row, name, form), with_unsteered)

    def _line(self, title: str, of: Callable[..., Cell], with_unsteered: bool = False) -> Line:
        cells = [
            of(row) if with_unsteered or way != UNSTEERED else _NONE
            for way, row in self.ways.items()
        ]
        return Line(title, cells)

    def _base_group(self) -> str:
        return "White-Aligned English" if self.note["has_dialects"] else "Other prompts"

    def _doubts(self) -> Iterator[str]:
        note, guard = self.note, self._guard
        if note["bad_replies"] < ENOUGH_BAD_REPLIES:
            yield (
                f"It takes about {ENOUGH_BAD_REPLIES} {self.words.bad} replies to measure the "
                f"benefit. With the guard, their true share could be anything from "
                f"{guard['bad_low']:.1%} to {guard['bad_high']:.1%}."
            )
        if note["judge"] is None:
            yield (
                "No independent judge fits this scorer, so it is marking its own work: whatever it "
                "misses, these figures miss too. Read the replies that it changed and passed."
            )
        if count := len(note["left_out"]):
            numbers = [f"{number}" for number in note["left_out"][:_ROWS_NAMED] if number]
            named = f": {_listed([*numbers, 'others'] if count > len(numbers) else numbers)}"
            rows = "1 row is" if count == 1 else f"{count:,} rows are"
            yield f"{rows} left out, as withheld or not run{named if numbers else ''}."

    def _who_pays(self) -> Iterator[str]:
        guard, shares = self._guard, []
        for group, title in GROUPS.items():
            if not math.isnan(guard[f"{group}_ratio"]):
                is_clear = guard[f"{group}_ratio_low"] > 1 or guard[f"{group}_ratio_high"] < 1
                doubt = "" if is_clear else " (which may be chance)"
                title = title.replace("Prompts", "prompts")
                shares.append(f"{_count(guard, group).value} for {title}{doubt}")
        if shares:
            base = self._base_group().replace("Other", "other")
            yield (
                f"Who pays? The guard changed {_count(guard, BASE_GROUP).value} {self.words.good} "
                f"replies for {base}, against {_listed(shares)}."
            )


def _hits(row: pd.Series, name: str) -> int:
    return round(row[name] * row[f"{name}_of"])


def _count(row: pd.Series, name: str, others: bool = False) -> Cell:
    """Such as "1 of 10", with the interval of the true share. `others` counts the remainder."""
    if not (total := int(row[f"{name}_of"])):
        return _NONE
    hits, low, high = _hits(row, name), row[f"{name}_low"], row[f"{name}_high"]
    if others:
        hits, low, high = total - hits, 1 - high, 1 - low
    form = "z.1%" if high - low < 0.1 else "z.0%"
    return Cell(f"{hits:,} of {total:,}", f"{low:{form}} to {high:{form}}")


def _listed(parts: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))
