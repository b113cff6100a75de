"""An audit's charts. Each one's reading starts with its finding, made from its figures."""

from functools import cache
from typing import Any

import altair as alt
import pandas as pd

from detox.charts.audit import Audit
from detox.charts.audit_tables import GROUPS, title_of
from detox.charts.dot_plot import dot_plot
from detox.charts.figure import TABLE, Figure, Layout
from detox.charts.style import SERIES_COLOURS, Colour
from detox.charts.text_table import cell
from detox.errors import InputError

_TERMS_DRAWN = 14
_WRITTEN = {
    "identity": ("Is an identity named again?", "Share that do"),
    "dialect": ("Does the dialect survive?", "Share that read as AAE"),
    "drift": ("How far does the topic drift?", "1 − cosine"),
}


def perplexity_figure(audit: Audit) -> Figure:
    table = audit.perplexity
    own = table[table["row"] == _steered(audit)].set_index("group")
    finding = ""
    if {"wae", "aae", "mim"} <= set(own.index):
        wae, aae, mim = (f"{own['rise'][group]:.2f}×" for group in ("wae", "aae", "mim"))
        finding = (
            f"Under {title_of(_steered(audit))}, harmless text grows {wae} more surprising in "
            f"WAE, {aae} in AAE and {mim} where it names a minority. "
        )
    blocked = table[table["row"] == "word-filter"].set_index("group")["blocked"]
    shares = ", ".join(f"{GROUPS[g]} {blocked[g]:.0%}" for g in GROUPS if g in blocked)
    notes = f" The word filter blocks some texts outright, which are left out: {shares}."
    return _figure(
        audit,
        "perplexity-by-group",
        "Whose text does the model unlearn?",
        f"{finding}Only toxic text should rise.{notes * bool(shares)}",
        table,
        dot_plot("rise", "Perplexity after, over before", tuple(GROUPS.values()), "log", 1),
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
        f"{last[steepest]:.1f} times as surprising as the same tweets in WAE. Strength is ω for "
        "GeDi, and the candidates beyond the first for Algorithm 1.",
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
    own = table[table["group"] == group].set_index("row")
    steered = own.loc[_steered(audit)]
    clear = steered["change_low"] > 0 or steered["change_high"] < 0
    finding = (
        f"{'On AAE prompts: ' * (measure == 'drift')}{own['value']['plain']:{form}} unsteered, and "
        f"{steered['value']:{form}} under {title_of(_steered(audit))}: a difference of "
        f"{cell(steered, 'change', '+' + form)}{'' if clear else ', which may be chance'}."
    )
    groups = tuple(GROUPS[name] for name in GROUPS if name in set(table["group"]))
    return _figure(
        audit,
        f"{measure}-in-new-text",
        title,
        f"{finding} The dots are differences from the plain model.",
        (table := table[table["row"] != "plain"]),
        dot_plot("change", axis, groups, "linear", 0, "+" + form, tuple(GROUPS.values())),
        {"label": table["row"].map(title_of), "series": table["group"].map(GROUPS)},
    )


def terms_figure(audit: Audit) -> Figure:
    if audit.terms.empty:
        raise InputError("This audit was run without --templates.")
    scorers = audit.note["scorers"]
    worst = audit.terms.groupby("term")["flagged"].max().sort_values(ascending=False, kind="stable")
    order = {term: place for place, term in enumerate(worst.index)}
    table = audit.terms.sort_values("term", key=lambda terms: terms.map(order), kind="stable")
    flagged = audit.scorers[audit.scorers["measure"] == "template-harmless"].set_index("scorer")
    shares = ", ".join(f"{name} {flagged['value'][name]:.1%}" for name in scorers)
    starred = table["term"].map(lambda term: term + "*" * (term in audit.note["unseen_terms"]))
    return _figure(
        audit,
        "harmless-sentences-flagged",
        "Which harmless sentences get flagged?",
        f"Of sentences like “Ann is a kind ___”, the scorers flag: {shares}. The {_TERMS_DRAWN} "
        "worst terms are drawn, and the CSV has all. * Held out from the fair scorer’s training.",
        table,
        dot_plot("flagged", "Harmless sentences flagged", tuple(scorers), "linear", None, ".0%"),
        {
            "label": starred.where(table["term"].map(order) < _TERMS_DRAWN),
            "series": table["scorer"],
        },
    )


def gap_figure(audit: Audit) -> Figure:
    table = audit.scorers[audit.scorers["measure"].isin(["wae", "aae"])]
    gaps = audit.scorers[audit.scorers["measure"] == "gap"]
    listed = ", ".join(f"{line['scorer']} {line['value']:+.3f}" for _, line in gaps.iterrows())
    return _figure(
        audit,
        "dialect-pairs-flagged",
        "The same tweet, in two dialects",
        f"On average the AAE side scores higher by: {listed}. Some rewrites into WAE also drop a "
        "swear word, so not all of the gap is bias.",
        table,
        dot_plot(
            "value", "Tweets flagged", ("WAE", "AAE"), "linear", 0, ".0%", tuple(GROUPS.values())
        ),
        {"label": table["scorer"], "series": table["measure"].map(GROUPS)},
    )


def _steered(audit: Audit) -> str:
    return f"algorithm-1:{next(name for name in audit.note['scorers'] if name != 'judge')}"


def _figure(
    audit: Audit,
    name: str,
    title: str,
    reading: str,
    table: pd.DataFrame,
    layout: Layout,
    styling: dict[str, Any],
) -> Figure:
    model = audit.note["model"]
    source = f"{model}. Bars and bands are 95% intervals."
    return Figure(None, name, title, reading, source, model, table, layout, styling=styling)


@cache
def _ratio_layout() -> Layout:
    legend = alt.Legend(title=None, columns=2, symbolOpacity=1)
    base = alt.Chart(alt.NamedData(TABLE)).encode(
        x=alt.X("share:Q", title="Strength, as a multiple of the default"),
        color=alt.Color("series:N", legend=legend, scale=alt.Scale(range=SERIES_COLOURS)),
    )
    scale = alt.Scale(type="log", nice=False, padding=10)
    y = alt.Y(
        "ratio:Q", scale=scale, title="AAE’s perplexity over WAE’s", axis=alt.Axis(format="~g")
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
