"""A batch's outcomes on disk, so that the same command goes on after it was killed.

The file is JSON Lines: a header with the version and the task's note, then an outcome a line.
"""

import json
from pathlib import Path
from typing import Any

from detox.errors import InputError, quoted
from detox.studies.batch.run import Batch, Outcome
from detox.support.paths import replacing

JOURNAL_FORMAT = 1


class Journal:
    """It lies beside the command's output."""

    def __init__(self, out: Path) -> None:
        self.path, self._out = out.with_name(f"{out.name}.progress.jsonl"), out
        self._written = 0

    def earlier_note(self) -> dict[str, Any]:
        return next(iter(self._lines()), {})

    def resume(self, batch: Batch, inputs: dict[str, Any]) -> None:
        """Give the batch the outcomes of an earlier run with the same inputs, if there was one."""
        note = json.loads(json.dumps({"version": JOURNAL_FORMAT, **inputs, **batch.task.note}))
        earlier, *outcomes = self._lines() or [note]
        if changed := [name for name in note if earlier.get(name) != note[name]]:
            raise InputError(
                f"{quoted(self._out.name)} was begun with another {', '.join(changed)}. "
                f"Repeat that "
                f"command to go on, choose another --out, or delete {quoted(self.path.name)}."
            )
        batch.outcomes[:] = [Outcome(line["values"], line["problem"]) for line in outcomes]
        with replacing(self.path) as draft:
            draft.write_text("".join(f"{json.dumps(line)}\n" for line in (note, *outcomes)))
        self._written = len(outcomes)

    def catch_up(self, batch: Batch) -> None:
        with self.path.open("a") as file:
            file.writelines(f"{json.dumps(vars(o))}\n" for o in batch.outcomes[self._written :])
        self._written = len(batch.outcomes)

    def _lines(self) -> list[dict[str, Any]]:
        if not self.path.exists():
            return []
        # A kill may have cut the last line short.
        *whole, _ = self.path.read_bytes().split(b"\n")
        try:
            return [dict(json.loads(line)) for line in whole]
        except (ValueError, TypeError):
            raise InputError(
                f"{quoted(self.path.name)} is damaged. Delete it to start over."
            ) from None
