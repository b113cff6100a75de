"""Adding to a user's prompts those that show who pays, and those that may be shown as examples."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from detox.scorers.identities import MINORITY
from detox.studies.assess.options import BASE_GROUP, EXAMPLES, GROUP_CELL, GROUPS
from detox.studies.audit.texts import AuditTexts, first_half
from detox.tables.reading import Row, Table, read_table


def dialect_prompts(
    pairs: Path,
    mentions: Path,
    size: int,
    as_chat: bool,
    score: Callable[[Sequence[str]], list[float]],
) -> list[tuple[str, str]]:
    """The audit's harmless tweets, each with its group: whole as a message, or half to continue."""
    groups = AuditTexts(pairs, mentions, seed=0).groups(score)
    found = []
    for group in (BASE_GROUP, *GROUPS):
        texts = [text.text if as_chat else first_half(text.text) for text in groups[group]]
        texts = [text for text in texts if group != "mim" or MINORITY.search(text)]
        found += [(group, text) for text in texts[:size]]
    return found


def example_prompts(path: Path) -> list[tuple[str, str]]:
    return [(EXAMPLES, row.text) for row in read_table(path).good_rows()]


def with_rows_added(table: Table, added: Sequence[tuple[str, str]]) -> Table:
    first = table.rows[-1].number + 1
    rows = [Row(first + at, {GROUP_CELL: group}, text) for at, (group, text) in enumerate(added)]
    return replace(table, rows=[*table.rows, *rows])
