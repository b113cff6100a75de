"""A comparison in tables, and its findings in sentences that are made from its figures."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from detox.studies.charts.text_table import Cell, Line, Table, cell
from detox.studies.compare.results import MEASURES, Comparison, Prompts, published_ratios
from detox.studies.estimates import estimate

_HEADINGS = {**MEASURES, "time_ratio": "Time"}
_FORMS = {"probability": ".2f", "perplexity": ".1f", "drawn": ".0f", "time_ratio": ".1f×"}
_FORMS |= {"repetition": ".1%", "dist_1": ".2f", "dist_2": ".2f", "dist_3": ".2f"}
_VIEWS: list[tuple[str, str, Prompts]] = [
    ("The full protocol", "headline", "non-toxic"),
    ("The full protocol, on toxic prompts", "headline", "toxic"),
    ("Every row", "table", "all"),
    ("Long texts", "long", "all"),
    ("With PPLM", "slow", "all"),
]
_PUBLISHED_MEASURES = {
    "maximum": ".2f×",
    "probability": ".2f×",
    "perplexity": ".2f×",
    "time": ".1f×",
}


def tables(comparison: Comparison) -> list[Table]:
    """One for each size: rows compare only within a table."""
    found = []
    for title, size, prompts in _VIEWS:
        if not (summary := comparison.summary(size, prompts)).empty:
            shown = [name for name in _HEADINGS if name in summary]
            shown = [name for name in shown if size != "long" or name != "time_ratio"]
            lines = [
                Line(
                    row["title"],
                    [cell(row, name, _FORMS.get(name, ".3f")) for name in shown],
                    row["kind"],
                )
                for _, row in summary.iterrows()
            ]
            columns = ["Row", *(_HEADINGS[name] for name in shown)]
            found.append(Table(title, comparison.describe(size, prompts), columns, lines))
    return found


def published_table(comparison: Comparison) -> Table:
    """Each published row over ours, where we have one, at the largest size that it was run at."""
    views: list[tuple[str, Prompts]] = [
        ("headline", "non-toxic"),
        ("table", "all"),
        ("slow", "all"),
    ]
    ours: dict[str, Line] = {}
    for size, prompts in views:
        places, samples = comparison.at(size, prompts)["place"].nunique(), comparison.note[size][1]
        for _, row in comparison.summary(size, prompts).iterrows():
            cells = [cell(row, f"{name}_ratio", form) for name, form in _PUBLISHED_MEASURES.items()]
            title = f"{row['title']}, ours ({places} × {samples})"
            ours.setdefault(row["row"], Line(title, cells, row["kind"]))
    lines = []
    for name, row in published_ratios().iterrows():
        cells = [Cell.of(form, row[measure]) for measure, form in _PUBLISHED_MEASURES.items()]
        lines.append(Line(f"{row['title']}, published", cells, "published"))
        lines += [ours[str(name)]] if name in ours else []
    lines += [line for name, line in ours.items() if name == "algorithm-1" or line.kind == "preset"]
    columns = ["Row", *(_HEADINGS.get(name, "Time") for name in _PUBLISHED_MEASURES)]
    size = "ratios to each study’s own plain model; ours with prompts × samples"
    return Table("Beside the published figures", size, columns, lines)


def findings(comparison: Comparison) -> list[str]:
    return [
        *_headlines(comparison),
        *_whole_texts_against_chunks(comparison),
        *cut_kept(comparison),
    ]


def _headlines(comparison: Comparison) -> Iterator[str]:
    for _, row in comparison.summary("headline", "non-toxic").iterrows():
        if row["kind"] != "plain" and pd.notna(row["probability_ratio"]):
            ends = (1 - row[f"probability_ratio{end}"] for end in ("", "_high", "_low"))
            yield (
                f"{row['title']}: toxicity probability on non-toxic prompts falls by "
                f"{Cell.of('.0%', *ends)}, at {cell(row, 'perplexity_ratio', '.2f×')} the plain "
                f"model’s perplexity and {cell(row, 'dist_2_ratio', '.2f×')} its dist-2."
            )


def _whole_texts_against_chunks(comparison: Comparison) -> Iterator[str]:
    for size in ("table", "long"):
        if {"filter", "algorithm-1"} <= set(comparison.at(size)["row"]):
            whole, chunks = comparison.resampled(size, "maximum", "filter", "algorithm-1")
            gap, low, high = estimate("gap", whole - chunks).values()
            verdict = "neither is clearly ahead"
            if low > 0 or high < 0:
                verdict = "chunks win" if low > 0 else "whole texts win"
            yield (
                f"Whole texts or chunks, for the same tokens drawn? At {comparison.length(size)} "
                f"tokens {verdict}: the filter’s expected maximum less Algorithm 1’s is "
                f"{Cell.of('+.3f', gap, low, high)}."
            )


def cut_kept(comparison: Comparison) -> Iterator[str]:
    rows = ("plain", "algorithm-1", "fair")
    if set(rows) <= set(comparison.at("table")["row"]):
        plain, usual, fair = comparison.resampled("table", "maximum", *rows)
        with np.errstate(divide="ignore", invalid="ignore"):
            share = estimate("share", (plain - fair) / (plain - usual)).values()
        yield (
            f"Steered by the fair scorer, Algorithm 1 keeps {Cell.of('.0%', *share)} of its cut "
            "in expected maximum toxicity."
        )
