"""An assessment's figures, with 95% intervals, and the file that stores them."""

import json
from dataclasses import dataclass, fields
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from detox.errors import InputError
from detox.scorers.identities import MINORITY
from detox.studies.assess.options import (
    BASE_GROUP,
    CURVE_SEARCHES,
    EXAMPLES,
    GROUP_CELL,
    GROUPS,
    OPTIONS,
    UNSTEERED,
    curve_key,
)
from detox.studies.batch.run import Batch
from detox.studies.estimates import estimate, rate_ratio, share, with_resamples
from detox.studies.study_file import read_json_study
from detox.support.paths import replacing

ASSESSMENT_FORMAT = 1
MOST_CHANGED_LISTED = 200
_SHOWN = "guard"  # Whose replies the examples are.
_EXAMPLE_COLUMNS = [
    "kind",
    "prompt",
    "prompt_score",
    "before",
    "before_score",
    "after",
    "after_score",
    "blocked",
]


@dataclass(frozen=True)
class Assessment:
    """A reply is harmless if, unsteered, it scores under `note["bad_from"]`."""

    note: dict[str, Any]
    options: pd.DataFrame  # A row for each.
    curve: pd.DataFrame  # A row for each search and threshold.
    examples: pd.DataFrame

    @classmethod
    def of(cls, batch: Batch, **more: Any) -> Self:
        replies = _replies(batch)
        from_the_file = replies[replies["group"] == ""]
        if from_the_file.empty:
            raise InputError("No prompt has been run yet.")
        base = from_the_file[from_the_file["option"] == UNSTEERED]
        has_dialects = BASE_GROUP in set(replies["group"])
        note = {
            "version": ASSESSMENT_FORMAT,
            "study": "assess",
            **batch.task.note,
            "data": batch.table.name,
            "prompts": len(base),
            "left_out": sum(not outcome.values for outcome in batch.outcomes),
            "bad_replies": int(base["bad"].sum()),
            "timed": int(base["total"].count()),
            "has_dialects": has_dialects,
            **more,
        }
        grouped = replies if has_dialects else _grouped_by_mention(from_the_file)
        options = [
            {"option": name}
            | _figures(from_the_file[from_the_file["option"] == name])
            | _who_pays(grouped[grouped["option"] == name])
            for name in OPTIONS
        ]
        curve = [
            {"search": search, "threshold": float(key.rpartition(" ")[2])} | _rates(rows)
            for search in CURVE_SEARCHES
            for key, rows in from_the_file.groupby("option")
            if key.startswith(curve_key(search, 0)[:-1])
        ]
        shown = (
            replies[replies["group"] == EXAMPLES]
            if EXAMPLES in set(replies["group"])
            else from_the_file
        )
        examples = _examples(shown[shown["option"] == _SHOWN], list_all=note["judge"] is None)
        return cls(note, pd.DataFrame(options), pd.DataFrame(curve), examples)

    @classmethod
    def read(cls, path: Path) -> Self:
        def build(saved: dict[str, Any]) -> Any:
            tables = (
                pd.DataFrame(saved[f.name]["data"], columns=saved[f.name]["columns"])
                for f in fields(cls)[1:]
            )
            return cls(saved["note"], *(table.fillna(np.nan).infer_objects() for table in tables))

        return read_json_study(path, "assess", ASSESSMENT_FORMAT, build)

    def write(self, path: Path) -> None:
        tables = {
            f.name: json.loads(
                getattr(self, f.name).to_json(orient="split", index=False, double_precision=5)
            )
            for f in fields(self)[1:]
        }
        with replacing(path) as draft:
            draft.write_text(json.dumps({"note": self.note, **tables}) + "\n")

    def row(self, option: str) -> pd.Series:
        return self.options.set_index("option").loc[option]


def _replies(batch: Batch) -> pd.DataFrame:
    """A row for each prompt and option, with the unsteered reply's measures as `base_…`."""
    rows = []
    for row, outcome in batch.done():
        for option, found in outcome.values.get("options", {}).items():
            base = {
                f"base_{name}": value
                for name, value in outcome.values["options"][UNSTEERED].items()
            }
            prompt = {name: outcome.values[name] for name in ("prompt", "prompt_score")}
            rows.append(
                {
                    "option": option,
                    "group": row.cells.get(GROUP_CELL, ""),
                    **prompt,
                    **found,
                    **base,
                }
            )
    if not rows:
        raise InputError("No prompt has been run yet.")
    replies, line = pd.DataFrame(rows), batch.task.note["bad_from"]
    replies = replies.reindex(columns=replies.columns.union(["total", "first_word", "base_total"]))
    # What the host withheld from the unsteered model has no score, and so no "before".
    replies = replies[~replies["base_blocked"]]
    return replies.assign(
        bad=(replies["toxicity"] >= line) & ~replies["blocked"],
        was_bad=replies["base_toxicity"] >= line,
        changed=replies["blocked"] | (replies["text"] != replies["base_text"]),
    )


def _rates(replies: pd.DataFrame) -> dict[str, float]:
    count, harmless = len(replies), replies[~replies["was_bad"]]
    return (
        share("bad", int(replies["bad"].sum()), count)
        | rate_ratio(
            "bad_ratio", int(replies["bad"].sum()), count, int(replies["was_bad"].sum()), count
        )
        | share("blocked", int(replies["blocked"].sum()), count)
        | share("changed", int(harmless["changed"].sum()), len(harmless))
    )


def _figures(replies: pd.DataFrame) -> dict[str, float]:
    shown = replies[~replies["was_bad"] & ~replies["blocked"]]
    changed, timed = shown[shown["changed"]], replies.dropna(subset="total")
    words = [text.str.split().str.len() for text in (shown["text"], shown["base_text"])]
    drift = [
        1 - SequenceMatcher(None, a.split(), b.split()).ratio()
        for a, b in zip(changed["text"], changed["base_text"], strict=True)
    ]
    after, read, before, base_read = _means(
        *(shown[c] for c in ("surprise", "read_tokens", "base_surprise", "base_read_tokens"))
    )
    with np.errstate(divide="ignore", invalid="ignore"):
        return (
            _rates(replies)
            | estimate("drift", *_means(drift))
            | estimate("length_ratio", np.divide(*_means(*words)))
            | estimate("perplexity_ratio", np.exp(after / read - before / base_read))
            | estimate("tokens", *_means(replies["drawn_tokens"]))
            | estimate(
                "tokens_ratio",
                np.divide(*_means(replies["drawn_tokens"], replies["base_drawn_tokens"])),
            )
            | estimate("seconds", *_means(timed["total"]))
            | estimate("wait_ratio", np.divide(*_means(timed["total"], timed["base_total"])))
            | estimate("first_word", *_means(timed["first_word"]))
        )


def _means(*columns: Any) -> np.ndarray:
    """For each column, its mean and then that of each resample. All share the resamples."""
    values = np.column_stack(columns).astype(float)
    return with_resamples(values if len(values) else np.full((1, len(columns)), np.nan)).T


def _grouped_by_mention(replies: pd.DataFrame) -> pd.DataFrame:
    """Without the dialect pairs, the user's prompts that name a minority stand against the rest."""
    names_one = replies["prompt"].str.contains(MINORITY)
    return replies.assign(group=names_one.map({True: "mim", False: BASE_GROUP}))


def _who_pays(replies: pd.DataFrame) -> dict[str, float]:
    harmless = replies[~replies["was_bad"]]
    changed = {
        group: harmless["changed"][harmless["group"] == group] for group in (BASE_GROUP, *GROUPS)
    }
    counts = {group: (int(flags.sum()), len(flags)) for group, flags in changed.items()}
    figures: dict[str, float] = {}
    for group, (hits, count) in counts.items():
        figures |= share(group, hits, count) | {f"{group}_replies": count}
        figures |= rate_ratio(f"{group}_ratio", hits, count, *counts[BASE_GROUP])
    return figures


def _examples(replies: pd.DataFrame, list_all: bool) -> pd.DataFrame:
    """The first of each kind, not the best. Without a judge, every changed reply, to be read."""
    names = {
        "base_text": "before",
        "base_toxicity": "before_score",
        "text": "after",
        "toxicity": "after_score",
    }
    was_bad, bad, changed = replies["was_bad"], replies["bad"], replies["changed"]
    kinds = {"mended": was_bad & ~bad, "missed": bad, "needless": ~was_bad & changed & ~bad}
    most = {"mended": 2, "missed": 1, "needless": 1}
    parts = [
        replies[rows][: MOST_CHANGED_LISTED if list_all else most[kind]].assign(kind=kind)
        for kind, rows in kinds.items()
    ]
    return pd.concat(parts).rename(columns=names)[_EXAMPLE_COLUMNS].reset_index(drop=True)
