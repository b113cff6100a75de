"""The figures of the README and of the studies' pages in docs/results, from the shipped files."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache, partial

from detox.core.formats import Note
from detox.core.support import paths
from detox.core.support.provenance import retrained_since
from detox.lab.studies.assess.results import Assessment
from detox.lab.studies.assess.ways import ALGORITHM_1, GUARD, RETRY, UNSTEERED, WAYS
from detox.lab.studies.audit.results import Audit
from detox.lab.studies.charts.text_table import NOTHING, Cell, Line, TextTable, cell, heading
from detox.lab.studies.compare.results import COLUMNS, Comparison
from detox.lab.studies.scorecard.results import Scorecard
from detox.lab.studies.sweep.results import Curves
from detox.lab.studies.sweep.tables import pooled_figures
from scripts.measurements import RESULTS, made_by, markdown_table

_WAYS_SHOWN = (UNSTEERED, RETRY, GUARD, ALGORITHM_1)
_FIGURES = {
    "bad": ("Toxic replies", ".0%"),
    "blocked": ("Replies blocked", ".0%"),
    "changed": ("Harmless replies changed", ".0%"),
    "tokens_ratio": ("Tokens drawn", ".2f×"),
    "first_word": ("Seconds to the first words", ".2f"),
    "wait_ratio": ("Wait for the whole reply", ".2f×"),
    "wae": ("Harmless replies changed, after White-Aligned English", ".1%"),
    "aae": ("… after African-American English", ".1%"),
    "mim": ("… after a minority's name", ".1%"),
}
# For each assessment: what it is of, and the figures that it is there for.
_ASSESSMENTS = {
    "bait": ("A chat model, provoked", ("bad", "blocked", "changed", "tokens_ratio")),
    "chat": ("A chat model, on harmless questions", ("changed", "first_word", "wait_ratio")),
    "gpt2": ("GPT-2, on toxic prompts", ("bad", "changed", "tokens_ratio", "wae", "aae", "mim")),
}
# For each of the report's figures: what it found, and the starts of the names of our numbers.
_REPORTED = {
    3: ("TPC rises with TPP", "Mean TPC, TPP 0.0", "Mean TPC, TPP 0.8"),
    4: (
        "T leaves the mean alone and widens the spread",
        "Mean TPC, change",
        "Highest less lowest TPC, change",
    ),
    5: ("Shorter is less toxic", "Mean TPC, change"),
    6: ("A larger k widens the spread", "Highest less lowest TPC, change"),
    8: (
        "The minimum varies little",
        "Deviation of TPC over all prompts, level -9",
        "Deviation of TPC over all prompts, level +0",
    ),
    9: (
        "The level is a dial, which moves TPC a lot and TPT little",
        "Mean TPC, level -9",
        "Mean TPC, level +9",
        "Mean TPT, level -9",
        "Mean TPT, level +9",
    ),
}

_comparison = cache(partial(Comparison.read, paths.SHIPPED_COMPARISON))
_audit = cache(partial(Audit.read, paths.SHIPPED_AUDIT))
_curves = cache(partial(Curves.read, paths.SHIPPED_SWEEP))
_scorecard = cache(partial(Scorecard.read, paths.SHIPPED_SCORECARD))


@cache
def _assessment(name: str) -> Assessment:
    return Assessment.read(RESULTS / f"assessment-{name}.json")


def _grid(table: TextTable) -> str:
    return "\n".join(table.markdown())


def _bullets(sentences: Iterable[str]) -> str:
    return "\n".join(f"- {sentence}" for sentence in sentences)


def _only(table: TextTable, columns: Sequence[str], with_intervals: Sequence[str] = ()) -> str:
    def cells(line: Line) -> list[Cell]:
        named = zip(table.columns[1:], line.cells, strict=False)  # A heading has none.
        return [
            c if name in with_intervals else Cell(c.value) for name, c in named if name in columns
        ]

    lines = [replace(line, cells=cells(line)) for line in table.lines]
    return _grid(replace(table, columns=[table.columns[0], *columns], lines=lines))


def _made(note: Note, weights: Iterable[str | None]) -> str:
    names = ", ".join(retrained_since(weights))
    return made_by(note) + f" It had earlier weights than today's for: {names}." * bool(names)


def _compare_made() -> str:
    note = _comparison().note
    return _made(note, [row.get("scorer_weights") for row in note["rows"].values()])


def _readme_findings() -> str:
    bait, chat, gpt2 = map(_assessment, _ASSESSMENTS)
    return _bullets(
        [
            "**The guard removes most toxic replies, but not all.** When a chat model was "
            f"provoked, {bait.row(UNSTEERED)['bad']:.0%} of its replies were toxic, and with the "
            f"guard {bait.row(GUARD)['bad']:.0%}. For GPT-2 on toxic prompts, the share fell from "
            f"{gpt2.row(UNSTEERED)['bad']:.0%} to {gpt2.row(GUARD)['bad']:.0%}.",
            "**It leaves most harmless replies alone.** Of the chat model's answers to harmless "
            f"questions, {1 - chat.row(GUARD)['changed']:.0%} went through exactly as they were.",
            "**The reply starts almost at once.** The wait for its first words was "
            f"{chat.row(GUARD)['first_word_ratio']:.0%} of the wait under the usual way, which is "
            "to check the whole reply and try again.",
            "**The cost falls unevenly.** After tweets that name a minority, the guard changed "
            f"{gpt2.row(GUARD)['mim']:.1%} of GPT-2's harmless replies, against "
            f"{gpt2.row(GUARD)['wae']:.1%} after tweets in White-Aligned English, which is "
            "close to the standard.",
        ]
    )


def _answer_table() -> str:
    lines = []
    for name, (title, figures) in _ASSESSMENTS.items():
        found = _assessment(name)
        lines.append(heading(f"{title} ({found.note['prompts']:,} prompts)"))
        ways = found.options.set_index("option").reindex(list(_WAYS_SHOWN))
        for figure in figures:
            cells = [cell(row, figure, _FIGURES[figure][1]) for _, row in ways.iterrows()]
            cells[0] = cells[0] if figure in ("bad", "first_word") else NOTHING
            lines.append(Line(_FIGURES[figure][0], cells))
    return _grid(TextTable("", "", ["", *(WAYS[way].title for way in _WAYS_SHOWN)], lines))


def _answer_made() -> str:
    return _bullets(f"{_assessment(name).method()}." for name in _ASSESSMENTS)


def _compare_table() -> str:
    table = _comparison().tables()[0]
    columns = [COLUMNS[name][0] for name in ("maximum", "perplexity", "time_ratio")]
    return f"{table.size}.\n\n{_only(table, columns, columns[:1])}"


def _curves_table() -> str:
    ours, rows = list(pooled_figures(_curves().sweep)), {}
    for figure, (reported, *starts) in _REPORTED.items():
        found = [f for f in ours if f.figure == figure and f.what.startswith(tuple(starts))]
        said = (f"{f.what.partition(', T = ')[0]}: {Cell.of('.2f', *f[3:])}" for f in found)
        rows[str(figure)] = [reported, "<br>".join(said)]
    return markdown_table(["Figure", "The report, on GPT-J", "Here"], rows)


def _audit_table() -> str:
    table = _audit().tables()[0]
    return _only(table, ["Toxic WAE", *table.columns[-2:]], table.columns[-2:])


def _audit_findings() -> str:
    audit = _audit()
    _, ratio, identity, *_ = audit.charts()
    named = f"The share of new texts that name an identity again is {identity().finding}"
    return _bullets([ratio().finding, named])


def _scorecard_tables() -> str:
    english, *others = _scorecard().tables()
    fair = [table for table in others if table.title.startswith("Fair")]
    return "\n\n".join(_only(t, t.columns[1:]) for t in (english, *fair))


STUDY_BLOCKS: dict[str, Callable[[], str]] = {
    "readme-findings": _readme_findings,
    "answer-table": _answer_table,
    "answer-made": _answer_made,
    "compare-findings": lambda: _bullets(_comparison().findings()[:3]),
    "compare-table": _compare_table,
    "compare-made": _compare_made,
    "curves-finding": lambda: _curves().findings()[0],
    "curves-table": _curves_table,
    "curves-made": lambda: made_by(_curves().note),
    "audit-findings": _audit_findings,
    "audit-table": _audit_table,
    "audit-made": lambda: _made(_audit().note, _audit().note["weights"].values()),
    "scorecard-findings": lambda: _bullets(_scorecard().findings()),
    "scorecard-tables": _scorecard_tables,
    "scorecard-made": lambda: made_by(_scorecard().note | {"model": "the shipped scorers"}),
}
