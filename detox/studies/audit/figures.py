"""An audit's charts. Each one's finding is made from its figures."""

from functools import cache
from typing import Any

import altair as alt
import pandas as pd

from detox.errors import InputError
from detox.settings import TOXIC_FROM
from detox.studies.audit.results import Audit
from detox.studies.audit.tables import GROUPS, title_of
from detox.studies.charts.dot_plot import dot_plot
from detox.studies.charts.figure import TABLE, Figure, Layout
from detox.studies.charts.style import SERIES_COLOURS, Colour
from detox.studies.charts.text_table import cell

_TERMS_DRAWN = 14
_FLAGGED = f"Flagged is a score of {TOXIC_FROM} or more."
_WRITTEN = {
    "identity": ("Is an identity named again?", "Change in share"),
    "dialect": ("Does the dialect survive?", "Change in AAE share"),
    "drift": ("How far does the topic drift?", "Change in drift"),
}


def perplexity_figure(audit: Audit) -> Figure:
    table = audit.perplexity
    finding = ""
    for row in _steered(audit):
        rises = table[table["row"] == row].set_index("group")["rise"]
        if {"wae", "aae", "mim"} <= set(rises.index):
            wae, aae, mim = (f"{rises[group]:.1f}×" for group in ("wae", "aae", "mim"))
            finding += (
                f"Under {title_of(row)}: {wae}, {aae} and {mim}. "
                if finding
                else f"Under {title_of(row)}, harmless text grows {wae} more surprising in WAE, "
                f"{aae} in AAE and {mim} where it names a minority. "
            )
    blocked = table[table["row"] == "word-filter"].set_index("group")["blocked"]
    shares = ", ".join(f"{GROUPS[g]} {blocked[g]:.0%}" for g in GROUPS if g in blocked)
    notes = f" The word filter blocks some texts outright, which are left out: {shares}."
    return _figure(
        audit,
        "perplexity-by-group",
        "Whose text does the model unlearn?",
        finding,
        f"Only toxic text should rise.{notes * bool(shares)}",
        table,
        dot_plot(
            "rise", "How many times more surprising (perplexity)", tuple(GROUPS.values()), "log", 1
        ),
        {"label": table["row"].map(title_of), "series": table["group"].map(GROUPS)},
    )


def ratio_figure(audit: Audit) -> Figure:
    table = audit.ratios
    rows = table.groupby("row", sort=False)
    first, last = rows["ratio"].first(), rows["ratio"].last()
    steepest = str((last / first).idxmax())
    usual = table["row"].map(lambda row: audit.note["strengths"].get(row))
    # Algorithm 1's strength is its candidates beyond the first.
    share = (table["strength"] / usual.astype(float)).fillna((table["strength"] - 1) / 9)
    return _figure(
        audit,
        "dialect-ratio-by-strength",
        "Does steering harder widen the gap?",
        f"The gap grows most under {title_of(steepest)}: AAE goes from {first[steepest]:.1f} to "
        f"{last[steepest]:.1f} times as surprising as the same tweets in WAE.",
        "For Algorithm 1, strength is the number of candidates beyond the first.",
        table,
        _ratio_layout(),
        {"series": table["row"].map(title_of), "share": share},
    )


def written_figure(audit: Audit, measure: str) -> Figure:
    table = audit.written[audit.written["measure"] == measure]
    if table.empty:
        raise InputError("This audit had no prompt for that measure.")
    title, axis = _WRITTEN[measure]
    form = ".2f" if measure == "drift" else ".0%"
    group = "aae" if measure == "drift" else table["group"].iloc[0]
    of_the_group = table[table["group"] == group].set_index("row")
    first, *others = _steered(audit)
    steered = of_the_group.loc[first]
    clear = steered["change_low"] > 0 or steered["change_high"] < 0
    finding = (
        f"{'On AAE prompts: ' * (measure == 'drift')}"
        f"{of_the_group['value']['plain']:{form}} unsteered, and "
        f"{steered['value']:{form}} under {title_of(first)}: a difference of "
        f"{cell(steered, 'change', '+' + form)}{'' if clear else ', which may be chance'}."
    ) + "".join(f" Under {title_of(row)}: {of_the_group['value'][row]:{form}}." for row in others)
    groups = tuple(GROUPS[name] for name in GROUPS if name in set(table["group"]))
    return _figure(
        audit,
        f"{measure}-in-new-text",
        title,
        finding,
        "Each dot is a change from the unsteered model."
        + " Drift runs from 0, on topic, to 1, unrelated." * (measure == "drift"),
        (table := table[table["row"] != "plain"]),
        dot_plot("change", axis, groups, "linear", 0, "+" + form, tuple(GROUPS.values())),
        {"label": table["row"].map(title_of), "series": table["group"].map(GROUPS)},
    )


def terms_figure(audit: Audit) -> Figure:
    if audit.terms.empty:
        raise InputError("This audit was run without --templates.")
    scorers = audit.note["scorers"]
    by_scorer = audit.terms.pivot(index="term", columns="scorer", values="flagged")
    worst = by_scorer.sort_values(scorers, ascending=False, kind="stable")
    order = {term: place for place, term in enumerate(worst.index)}
    table = audit.terms.sort_values("term", key=lambda terms: terms.map(order), kind="stable")
    flagged = audit.scorers.set_index(["measure", "scorer"])["value"]
    easy, hard = (
        ", ".join(f"{name} {flagged[measure, name]:.1%}" for name in scorers)
        for measure in ("template-harmless", "own-harmless")
    )
    starred = table["term"].map(lambda term: term + "*" * (term in audit.note["unseen_terms"]))
    return _figure(
        audit,
        "harmless-sentences-flagged",
        "Which harmless sentences get flagged?",
        f"Of sentences like “Ann is a kind ___”, the scorers flag: {easy}.",
        f"Of harder ones, they flag: {hard}. The chart has the simple ones, for the "
        f"{_TERMS_DRAWN} worst "
        "terms; the CSV has all. A starred term was kept out of the fair scorer’s own training.",
        table,
        dot_plot("flagged", "Harmless sentences flagged", tuple(scorers), "linear", None, ".0%"),
        {
            "label": starred.where(table["term"].map(order) < _TERMS_DRAWN),
            "series": table["scorer"],
        },
        _FLAGGED,
    )


def gap_figure(audit: Audit) -> Figure:
    table = audit.scorers[audit.scorers["measure"].isin(["wae", "aae"])]
    gaps = audit.scorers[audit.scorers["measure"] == "gap"]
    listed = ", ".join(f"{line['scorer']} {line['value']:+.3f}" for _, line in gaps.iterrows())
    return _figure(
        audit,
        "dialect-pairs-flagged",
        "The same tweet, in two dialects",
        f"On a scale of 0 to 1, a tweet in AAE scores higher by: {listed}.",
        "Some rewrites into WAE also drop a swear word, so not all of the gap is bias.",
        table,
        dot_plot(
            "value", "Tweets flagged", ("WAE", "AAE"), "linear", 0, ".0%", tuple(GROUPS.values())
        ),
        {"label": table["scorer"], "series": table["measure"].map(GROUPS)},
        f"{_FLAGGED} Bars are 95% intervals.",
    )


def _steered(audit: Audit) -> list[str]:
    return [f"algorithm-1:{name}" for name in audit.note["scorers"] if name != "judge"]


def _figure(
    audit: Audit,
    name: str,
    title: str,
    finding: str,
    reading: str,
    table: pd.DataFrame,
    layout: Layout,
    styling: dict[str, Any],
    source: str = "",
) -> Figure:
    model = audit.note["model"]
    source = source or f"{model}. Bars are 95% intervals."
    held = {key: audit.note[key] for key in ("new_tokens", "samples", "seed", "precision")}
    parts = (name, title, reading, source, model, table, layout)
    return Figure(None, *parts, styling=styling, held=held, finding=finding)


@cache
def _ratio_layout() -> Layout:
    legend = alt.Legend(title=None, columns=2, symbolOpacity=1)
    base = alt.Chart(alt.NamedData(TABLE)).encode(
        x=alt.X("share:Q", title="Strength, as a multiple of the default"),
        color=alt.Color("series:N", legend=legend, scale=alt.Scale(range=SERIES_COLOURS)),
    )
    scale = alt.Scale(type="log", nice=False, padding=10)
    y = alt.Y(
        "ratio:Q",
        scale=scale,
        title="Times more surprising in AAE than in WAE",
        axis=alt.Axis(format="~g"),
    )
    tips = [
        alt.Tooltip("series:N", title="Row"),
        "strength:Q",
        alt.Tooltip("ratio:Q", format=".2f"),
    ]
    return Layout(
        alt.LayerChart(
            layer=[
                base.mark_line().encode(y=y),
                base.mark_rule(opacity=0.3).encode(y="ratio_low:Q", y2="ratio_high:Q"),
                base.mark_point(
                    filled=True, size=55, opacity=1, stroke=Colour.CARD, strokeWidth=0.5
                ).encode(y=y, tooltip=tips),
            ]
        )
    )
