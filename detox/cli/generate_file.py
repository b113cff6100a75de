"""`detox generate --file`"""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from detox.cli.batch_output import TableOutput
from detox.settings import Settings, seeded
from detox.studies.batch.run import Batch, steer_on
from detox.tables.reading import read_table

if TYPE_CHECKING:
    from detox.engine import Engine


def generate_file(
    file: Path,
    column: str | None,
    settings: Settings,
    load: Callable[[], "Engine"],
    out: Path | None,
    chart: Path | None,
) -> None:
    """Continue each prompt with and without steering. `load` is called once all else is checked."""
    output = TableOutput(file, out, chart)
    table = read_table(file, column)
    settings, engine = seeded(settings), load()
    batch = Batch.steering(table, settings, engine)
    output.write(batch, lambda prompts: steer_on(prompts, settings, engine), "Steering")
