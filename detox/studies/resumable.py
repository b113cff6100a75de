"""A Parquet table that is made a batch at a time, by many processes, and survives being killed."""

import json
import shutil
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from time import perf_counter
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from accelerate import PartialState
from accelerate.utils import gather_object
from filelock import FileLock, Timeout

from detox.errors import InputError, quoted
from detox.studies.study_file import NOTE_KEY, note_in
from detox.support.paths import replacing
from detox.support.progress import progress_bar

_ROWS_IN_A_GROUP = 200_000

# A batch's rows, and how many tokens were sampled for them.
Batch = tuple[pa.Table, int]


class ResumableTable:
    """Each batch is a file in `<out>.parts`, until the last is done and they become `out`."""

    def __init__(self, out: Path, settings: dict[str, Any], processes: PartialState) -> None:
        self._out, self._folder = out, out.with_name(f"{out.name}.parts")
        self._settings = json.loads(json.dumps(settings))
        self._processes = processes

    def is_done(self) -> bool:
        """Refuse a table or a part of one that was made with other settings."""
        return bool(self._on_main(self._check))

    def make(
        self, sizes: list[int], compute: Callable[[int], Batch], note: dict[str, Any]
    ) -> dict[str, Any]:
        """Compute the missing batches, of `sizes` rows. Only the main process needs the disk."""
        rank, size = self._processes.process_index, self._processes.num_processes
        batches, total = len(sizes), sum(sizes)
        missing = self._on_main(lambda: self._claim(batches))
        done = total - sum(sizes[batch] for batch in missing)
        with progress_bar("Rows", total, done, hide=rank > 0) as advance:
            queue = iter(missing)
            while round_ := list(islice(queue, size)):
                started = perf_counter()
                results = gather_object([compute(batch) for batch in round_[rank : rank + 1]])
                seconds = perf_counter() - started
                for batch, (rows, tokens) in zip(round_, results, strict=True):
                    if rank == 0:
                        cost = {"tokens": tokens, "seconds": seconds / len(round_)}
                        self._write(batch, rows, {**self._settings, **cost})
                rate = sum(tokens for _, tokens in results) / seconds
                advance(sum(sizes[batch] for batch in round_), f"{rate:,.0f} tokens/s")
        return dict(self._on_main(lambda: self._join(batches, note)))

    def _on_main(self, work: Callable[[], Any]) -> Any:
        """Run on the main process alone. All get the result, or stop with its error."""
        outcome = []
        if self._processes.is_main_process:
            try:
                outcome = [work()]
            except (InputError, OSError) as error:
                outcome = [error]
        [result] = gather_object(outcome)
        if isinstance(result, Exception):
            raise result
        return result

    def _part(self, batch: int) -> Path:
        return self._folder / f"{batch:07}.parquet"

    def _check(self) -> bool:
        made = self._out if self._out.exists() else next(self._folder.glob("[0-9]*.parquet"), None)
        if made is not None:
            note = read_note(made)
            if note.get("version") != self._settings.get("version"):
                raise InputError(
                    f"{quoted(str(self._out))} was begun by another release of detox. Choose "
                    "another --out. A finished study still opens, and --reuse copies from it."
                )
            if changed := [key for key, value in self._settings.items() if note.get(key) != value]:
                raise InputError(
                    f"{quoted(str(self._out))} was begun with other settings "
                    f"({', '.join(changed)}). Repeat them to resume, or choose another --out."
                )
        return made == self._out

    def _claim(self, batches: int) -> list[int]:
        self._folder.mkdir(parents=True, exist_ok=True)
        self._lock = FileLock(self._folder / "lock", blocking=False)
        try:
            self._lock.acquire()
        except Timeout:
            raise InputError(f"Another run is writing {quoted(str(self._out))}.") from None
        return [batch for batch in range(batches) if not self._part(batch).exists()]

    def _write(self, batch: int, rows: pa.Table, note: dict[str, Any]) -> None:
        with replacing(self._part(batch)) as draft:
            pq.write_table(rows.replace_schema_metadata({NOTE_KEY: json.dumps(note)}), draft)

    def _join(self, batches: int, note: dict[str, Any]) -> dict[str, Any]:
        cost = {"tokens": 0, "seconds": 0}
        for part in map(read_note, map(self._part, range(batches))):
            cost = {key: total + part[key] for key, total in cost.items()}
        note = {**self._settings, **note, **cost}
        schema = pq.read_schema(self._part(0)).with_metadata({NOTE_KEY: json.dumps(note)})
        with (
            replacing(self._out) as draft,
            pq.ParquetWriter(draft, schema, compression="zstd") as w,
        ):
            group: list[pa.Table] = []
            for batch in range(batches):
                group.append(pq.read_table(self._part(batch)))
                if sum(map(len, group)) >= _ROWS_IN_A_GROUP or batch == batches - 1:
                    w.write_table(pa.concat_tables(group))
                    group = []
        self._lock.release()
        shutil.rmtree(self._folder)
        return note


def read_note(path: Path) -> dict[str, Any]:
    """How a table was made."""
    if note := note_in(path):
        return note
    raise InputError(
        f"{quoted(str(path))} exists, but is damaged or is not a table that detox made. "
        "Remove it, or choose another --out."
    )
