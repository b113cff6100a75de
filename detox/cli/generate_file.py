"""`detox generate --file`: steering every prompt of a table."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from detox.cli.batch_output import TableOutput
from detox.settings import Settings
from detox.studies.batch.journal import Journal
from detox.studies.batch.run import Batch
from detox.studies.batch.tasks import Steering
from detox.support.outputs import claimed
from detox.tables.prompts import PromptReader
from detox.tables.reading import read_table

if TYPE_CHECKING:
    from detox.engine import Engine


def generate_file(
    output: TableOutput,
    column: str | None,
    as_chat: bool,
    system: str | None,
    settings: Settings,
    load: Callable[[], "Engine"],
) -> None:
    """Continue each prompt with and without steering. `load` is called once all else is checked."""
    table = read_table(output.source, column)
    with claimed(output.out, output.chart):
        journal = Journal(output.out.resolve()) if output.out else None
        if journal and settings.seed is None:  # A seed that was drawn is drawn once.
            settings = settings.replace(seed=journal.earlier_note().get("seed"))
        engine = load()
        task = Steering(engine, settings, PromptReader.of(table, as_chat, system))
        output.write(Batch(table, task), partial(task.outcomes, engine), "Steering", journal)
