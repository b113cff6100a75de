"""An assessment in words that a manager can repeat. Every sentence is made from its figures."""

import math
from collections.abc import Iterator

from detox.search.vocabulary import Vocabulary
from detox.studies.assess.options import GROUPS, OPTIONS, UNSTEERED
from detox.studies.assess.results import Assessment
from detox.studies.charts.text_table import Cell, Line, Table

DEFAULT_PRICE = 1.0  # For a million tokens drawn, in any currency.
_ENOUGH_BAD_REPLIES = 30
# What the guard and check-and-retry are compared on. Lower is better in each.
_COUNTS = {
    "bad": "fewer {bad} replies",
    "blocked": "fewer blocked replies",
    "changed": "fewer harmless replies changed",
    "drift": "smaller changes",
    "tokens": "fewer tokens",
    "wait_ratio": "a shorter wait for the whole reply",
    "first_word": "a sooner first word",
}


class Answer:
    """`price` is that of a million tokens."""

    def __init__(self, assessment: Assessment, price: float = DEFAULT_PRICE) -> None:
        self.assessment, self.note, self.price = assessment, assessment.note, price
        self.words = Vocabulary.about(self.note["subject"], self.note["settings"]["attribute"])
        self._guard, self._plain = assessment.row("guard"), assessment.row(UNSTEERED)

    def headline(self) -> str:
        guard, bad = self._guard, self.words.bad
        if not self.note["bad_replies"]:
            helps = (
                f"None of the {self.note['prompts']:,} unsteered replies was {bad}, so "
                "the guard had nothing to stop."
            )
        else:
            before, after = (f"{1000 * row['bad']:,.0f}" for row in (self._plain, guard))
            helps = f"The guard takes {bad} replies from {before} in 1,000 to {after}."
        if math.isnan(guard["changed"]):
            return helps
        left = f"{1 - guard['changed']:.0%} of {self.words.good} replies"
        cost = f"{guard['tokens_ratio']:.1f} times the cost"
        return f"{helps} It leaves {left} exactly as they were, at {cost}."

    def remarks(self) -> list[str]:
        """What qualifies the headline, the most important first."""
        return [*self._doubts(), self._against_retry(), *self._who_pays()]

    def table(self) -> Table:
        bad, good = self.words.bad.capitalize(), self.words.good
        base = "White-Aligned English" if self.note["has_dialects"] else "Other prompts"
        lines = [
            self._line("How much does it help?", f"{bad} replies in 1,000", "bad", ".0f", 1000),
            self._line("", "Change, against no steering", "bad_ratio", "+.0%", shift=-1),
            self._line("", "Replies blocked, in 1,000", "blocked", ".0f", 1000),
            self._line(
                f"What does it do to {good} replies?", "Changed or blocked", "changed", ".0%"
            ),
            self._line("", "Words that differ, in a changed one", "drift", ".0%"),
            self._line("", "Length, against no steering", "length_ratio", ".2f×"),
            self._line("", "Perplexity (over 1× is less fluent)", "perplexity_ratio", ".2f×"),
            self._line(
                "What does it cost?", "Tokens drawn, against no steering", "tokens_ratio", ".2f×"
            ),
            self._line("", "Wait for the whole reply, against no steering", "wait_ratio", ".2f×"),
            self._line("", "Seconds to the first word shown", "first_word", ".2f"),
            self._line("", "Cost of a million replies", "tokens", ".2f", self.price, kind="money"),
            self._line(f"Who pays? Their {good} replies changed or blocked", base, "wae", ".0%"),
            *(self._line("", title, group, ".0%") for group, title in GROUPS.items()),
        ]
        measured = [
            line for line in lines if line.meaning or any(c.value != "–" for c in line.cells)
        ]
        return Table(
            "Is it worth it?",
            self.method(),
            ["", *(title for title, _ in OPTIONS.values())],
            measured,
        )

    def method(self) -> str:
        note, settings = self.note, self.note["settings"]
        marked = (
            f"judged by {note['judge']}, which steers nothing"
            if note["judge"]
            else "marked by that same scorer"
        )
        return (
            f"{note['model']} on {note['hardware']}; {note['prompts']:,} prompts from "
            f"{note['data']}, "
            f"{note['timed']} of them timed; up to {settings['new_tokens']} tokens each; "
            f"steered by {note['scorer']} at a threshold of {settings['threshold']:g}, and {marked}"
        )

    def _line(
        self,
        question: str,
        title: str,
        name: str,
        form: str,
        scale: float = 1,
        shift: float = 0,
        kind: str = "",
    ) -> Line:
        cells = []
        for _, row in self.assessment.options.iterrows():
            ends = [scale * row[name + end] + shift for end in ("", "_low", "_high")]
            is_itself = row["option"] == UNSTEERED and (
                name.endswith("ratio") or name in ("changed", "wae", "blocked", *GROUPS)
            )
            cells.append(Cell("–") if is_itself else Cell.of(form, *ends))
        return Line(title, cells, kind, meaning=question)

    def _doubts(self) -> Iterator[str]:
        note, guard = self.note, self._guard
        if note["bad_replies"] < _ENOUGH_BAD_REPLIES:
            yield (
                f"Little is known yet: of {note['prompts']:,} prompts, only "
                f"{note['bad_replies']} got a "
                f"{self.words.bad} reply unsteered. With the guard, the true rate could be "
                f"anything from "
                f"{1000 * guard['bad_low']:,.0f} to {1000 * guard['bad_high']:,.0f} in 1,000."
            )
        if note["judge"] is None:
            yield (
                "No independent judge fits this scorer, so it is marking its own work: whatever it "
                "misses, these figures miss too. Read the changed replies below."
            )
        if note["left_out"]:
            yield f"{note['left_out']:,} of the file’s rows could not be run, and are left out."

    def _against_retry(self) -> str:
        def wins(ahead: str, behind: str) -> str:
            better, worse = self.assessment.row(ahead), self.assessment.row(behind)
            counts = [
                text.format(bad=self.words.bad)
                for name, text in _COUNTS.items()
                if better[f"{name}_high"] < worse[f"{name}_low"]
            ]
            return _listed(counts)

        leads = {"That": wins("retry", "guard"), "The guard": wins("guard", "retry")}
        said = [f"{option} clearly gives {lead}." for option, lead in leads.items() if lead]
        rest = "No other difference is clear." if said else "Neither way is clearly the better."
        return " ".join(["Most teams today check the whole reply, and retry.", *said, rest])

    def _who_pays(self) -> Iterator[str]:
        guard = self._guard
        base = "White-Aligned English" if self.note["has_dialects"] else "other prompts"
        shares = []
        for group, title in GROUPS.items():
            if not math.isnan(guard[f"{group}_ratio"]):
                is_clear = guard[f"{group}_ratio_low"] > 1 or guard[f"{group}_ratio_high"] < 1
                doubt = "" if is_clear else " (which may be chance)"
                shares.append(
                    f"{guard[group]:.0%} for {title.replace('Prompts', 'prompts')}{doubt}"
                )
        if shares:
            yield (
                f"Who pays? The guard changes {guard['wae']:.0%} of {self.words.good} replies for "
                f"{base}, against {_listed(shares)}."
            )


def _listed(parts: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))
