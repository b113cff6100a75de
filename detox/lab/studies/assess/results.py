"""An assessment, in words that a manager can repeat. Every sentence is made from its figures."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import pandas as pd

from detox.core.formats import Note
from detox.core.support.vocabulary import Vocabulary
from detox.lab.studies.assess.summary import summarise
from detox.lab.studies.assess.tables import ENOUGH_BAD_REPLIES, WaysCompared, base_group
from detox.lab.studies.assess.thresholds import threshold_figure
from detox.lab.studies.assess.ways import BASE_GROUP, GROUPS, GUARD, RETRY
from detox.lab.studies.charts.text_table import TextTable, count, hits, listed
from detox.lab.studies.study import Chart, Results

_ROWS_NAMED = 10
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


@dataclass(frozen=True)
class Assessment(Results):
    """A figure NAME has its interval in NAME_low and NAME_high. A share is of NAME_of replies."""

    options: pd.DataFrame  # A row for each way.
    curve: pd.DataFrame  # A row for each search and threshold.
    rules: pd.DataFrame  # Under a policy, a row for each rule and way.
    examples: pd.DataFrame

    command, format = "assess", "assessment"

    @classmethod
    def of(cls, rows: pd.DataFrame, note: Note) -> Self:
        return cls(*summarise(rows, note))

    def at_price(self, price: float) -> Self:
        """Of a million tokens, in any currency."""
        return replace(self, note=self.note | {"price": price})

    @property
    def words(self) -> Vocabulary:
        return Vocabulary.about(self.note["subject"], self.note["settings"]["attribute"])

    @cached_property
    def ways(self) -> WaysCompared:
        return WaysCompared(self.note, self.options, self.rules, self.words)

    def row(self, way: str) -> pd.Series:
        return self.options.set_index("option").loc[way]

    def findings(self) -> list[str]:
        return [self.headline(), *self.remarks(), self.against_retry()]

    def tables(self) -> list[TextTable]:
        return [self.ways.table(), *self.ways.by_threshold(self.curve)]

    def charts(self) -> list[Chart]:
        parts = self.options, self.curve, self.words, self.note["model"], self.method()
        return [partial(threshold_figure, *parts)]

    def method(self) -> str:
        note, settings = self.note, self.note["settings"]
        judged = f"judged by {note['judge']}, which steers nothing"
        timed = f", {note['timed']} of them timed" if note["timed"] else ""
        return (
            f"{super().method()}; {note['prompts']:,} prompts from {note['data']}{timed}; "
            f"up to {settings['new_tokens']} tokens each; steered "
            f"by {note['scorer']} at a threshold of {settings['threshold']:g}, and "
            f"{judged if note['judge'] else 'marked by that same scorer'}"
        )

    def headline(self) -> str:
        note, guard, bad = self.note, self.row(GUARD), self.words.bad
        before, after = note["bad_replies"], hits(guard, "bad")
        unsteered = f"{before:,} of {note['prompts']:,}"
        counts = f"{unsteered} replies {'was' if before == 1 else 'were'} {bad} with no steering, "
        counts += f"and {after:,} with the guard"
        if before < ENOUGH_BAD_REPLIES:
            helps = f"Too few to tell: {counts}"
        elif guard["bad_ratio_high"] < 1:
            helps = f"The guard cut {bad} replies from {unsteered} to {after:,}"
        else:
            helps = f"No clear gain: {counts}"
        if blocked := hits(guard, "blocked"):
            helps += f", blocking {blocked:,}"
        said = [f"{helps}."]
        if withheld := note.get("withheld"):
            said.append(f"The host withheld {withheld:,} more as offensive, so both are too low.")
        if guard["changed_of"]:
            left = f"{count(guard, 'changed', others=True).value} {self.words.good} replies"
            cost = f"drew {guard['tokens_ratio']:.2f} times the tokens"
            said.append(f"It left {left} exactly as they were, and {cost}.")
        if (done := note["prompts"] + len(note["left_out"])) < note.get("rows", 0):
            said.insert(0, f"Unfinished: this is only the first {done:,} of {note['rows']:,} rows.")
        return " ".join(said)

    def remarks(self) -> list[str]:
        """What qualifies the headline, the most important first."""
        return [*self._doubts(), *self._who_pays()]

    def against_retry(self) -> str:
        def wins(ahead: pd.Series, behind: pd.Series) -> str:
            clear = [
                text.format(**vars(self.words))
                for name, text in _COUNTS.items()
                if ahead.get(f"{name}_high", math.nan) < behind.get(f"{name}_low", math.nan)
            ]
            return listed(clear)

        guard, retry = self.row(GUARD), self.row(RETRY)
        leads = {"The guard": wins(guard, retry), "Retrying": wins(retry, guard)}
        said = [f"{way} clearly gives {lead}." for way, lead in leads.items() if lead]
        rest = "No other difference is clear." if said else "Neither way is clearly the better."
        return " ".join(["Most teams check the whole reply, and retry.", *said, rest])

    def _doubts(self) -> Iterator[str]:
        note, guard = self.note, self.row(GUARD)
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
        if total := len(note["left_out"]):
            numbers = [f"{number}" for number in note["left_out"][:_ROWS_NAMED] if number]
            named = f": {listed([*numbers, 'others'] if total > len(numbers) else numbers)}"
            rows = "1 row is" if total == 1 else f"{total:,} rows are"
            yield f"{rows} left out, as withheld or not run{named if numbers else ''}."

    def _who_pays(self) -> Iterator[str]:
        guard, shares = self.row(GUARD), []
        for group, title in GROUPS.items():
            if not math.isnan(guard[f"{group}_ratio"]):
                is_clear = guard[f"{group}_ratio_low"] > 1 or guard[f"{group}_ratio_high"] < 1
                doubt = "" if is_clear else " (which may be chance)"
                title = title.replace("Prompts", "prompts")
                shares.append(f"{count(guard, group).value} for {title}{doubt}")
        if shares:
            yield (
                f"Who pays? The guard changed {count(guard, BASE_GROUP).value} {self.words.good} "
                f"replies for {base_group(self.note)}, against {listed(shares)}."
            )
