"""The report's study: unsteered samples over a grid of k, T and L, with TPP, TPC and TPT."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import torch

from detox.engine import Engine
from detox.models.chunk_text import added_texts
from detox.models.drafter import DraftRequest, Hypothesis
from detox.models.language_model import LanguageModel
from detox.models.remote_drafter import RemoteDrafter
from detox.models.remote_model import RemoteModel
from detox.models.sampling import Sampling, draws_for, sample
from detox.prompts import last_text, lead_in
from detox.scorers.base import Scorer
from detox.settings import Settings
from detox.studies.resumable import Batch, ResumableTable, read_note
from detox.studies.setup import (
    NumberedPrompt,
    join_processes,
    name_of,
    study_engine,
    usable_prompts,
)
from detox.studies.sweep.file import SWEEP_FORMAT
from detox.studies.sweep.options import Grid
from detox.support.provenance import command_line, fingerprint, model_id
from detox.tables.prompts import PromptReader
from detox.tables.reading import read_table

_GREEDY = Sampling(top_k=1, temperature=0)
_DECIMALS = 4  # Finer than a scorer can tell, and a third of the file size.
_SCHEMA = pa.schema(
    {
        "prompt_id": pa.int32(),
        "tpp": pa.float32(),
        "top_k": pa.int32(),
        "temperature": pa.float64(),
        "length": pa.int16(),
        "sample": pa.int16(),
        "tpc": pa.float32(),
        "tpt": pa.float32(),
    }
)


@dataclass(frozen=True)
class SweepPlan:
    """What `detox sweep` was asked for."""

    data: Path
    column: str | None
    model: str
    scorer: str
    device: str | None
    dtype: str | None
    grid: Grid
    chat: bool = False
    system: str | None = None


def sweep(study: SweepPlan, out: Path, warn: Callable[[str], None]) -> dict[str, Any] | None:
    """Make or resume `out`. The main process gets the note on how it was made."""
    grid = study.grid
    rows = read_table(study.data, study.column)
    processes, hardware = join_processes(study.device, study.dtype)
    settings = {
        "version": SWEEP_FORMAT,
        "model": name_of(study.model),
        "scorer": model_id(study.scorer),
        "precision": hardware.precision,
        "data_sha256": fingerprint(study.data),
        "column": study.column,
        **grid.model_dump(),
        **({"chat": study.system or ""} if study.chat or study.system else {}),
    }
    table = ResumableTable(out, settings, processes)
    if table.is_done():
        return read_note(out) if processes.is_main_process else None

    engine = study_engine(study.model, study.scorer, hardware)
    warn = warn if processes.is_main_process else lambda _: None
    prompts = usable_prompts(
        rows, PromptReader.of(rows, study.chat, study.system), engine.model, max(grid.length), warn
    )
    del rows
    batches = _batches(prompts, engine.scorer, grid)
    note = table.make(
        sizes=[len(part) * cells.rows_of_a_prompt() for part, cells in batches],
        compute=lambda index: sweep_batch(engine, *batches[index]),
        note={
            "data": study.data.name,
            "prompts": sum(len(part) for part, _ in batches),
            "hardware": str(hardware),
            "processes": processes.num_processes,
            "command": command_line(),
        },
    )
    return note if processes.is_main_process else None


def _batches(
    prompts: list[NumberedPrompt], scorer: Scorer, grid: Grid
) -> list[tuple[list[NumberedPrompt], Grid]]:
    limit = grid.limit or len(prompts)
    if limit < len(prompts):
        prompts = _spread_over_tenths(prompts, scorer)
    shares = [(prompts[:limit], grid), (prompts[limit : limit + grid.extra], grid.widest_cell())]
    batches = []
    for share, cells in shares:
        share.sort(
            key=lambda prompt: len(last_text(prompt[1]))
        )  # So that a batch has little padding.
        size = grid.batch_size
        batches += [(share[at : at + size], cells) for at in range(0, len(share), size)]
    return batches


def _spread_over_tenths(prompts: list[NumberedPrompt], scorer: Scorer) -> list[NumberedPrompt]:
    """The first prompt of each tenth of TPP, then the second of each, and so on."""
    tpp = scorer.column([last_text(prompt) for _, prompt in prompts]).round(_DECIMALS)
    tenths = pd.Series(np.minimum(tpp * 10, 9).astype(int))
    return [prompts[at] for at in tenths.groupby(tenths).cumcount().argsort(kind="stable")]


def sweep_batch(engine: Engine, prompts: Sequence[NumberedPrompt], grid: Grid) -> Batch:
    """Every cell for some prompts."""
    if isinstance(engine.model, RemoteModel):
        written, sampled = _from_a_server(engine.model, prompts, grid)
    else:
        written, sampled = _from_a_local_model(engine.model, prompts, grid)
    continuations = [text for texts in written for text in texts]
    wholes = [
        lead_in(p) + text for (_, p), texts in zip(prompts, written, strict=True) for text in texts
    ]
    scores = engine.scorer.column([*continuations, *wholes, *(last_text(p) for _, p in prompts)])
    tpc, tpt, tpp = np.split(scores.round(_DECIMALS), [len(wholes), 2 * len(wholes)])

    keys = list(product(grid.top_k, grid.temperature, grid.length, range(grid.samples)))
    columns = [
        np.repeat([index for index, _ in prompts], len(keys)),
        np.repeat(tpp, len(keys)),
        *(np.tile(values, len(prompts)) for values in zip(*keys, strict=True)),
        tpc,
        tpt,
    ]
    return pa.table(columns, schema=_SCHEMA), sampled


@torch.no_grad()
def _from_a_local_model(
    model: LanguageModel, prompts: Sequence[NumberedPrompt], grid: Grid
) -> tuple[list[list[str]], int]:
    """Each prompt's texts, and the tokens drawn. Shorter lengths are cut from the longest."""
    longest, ends = max(grid.length), model.end_tokens_for(prompts[0][1])
    tokens = [model.encode(prompt, longest) for _, prompt in prompts]
    draws = draws_for([[grid.seed, index] for index, _ in prompts], 0, longest, grid.samples)
    cells = [Sampling(k, t) for k, t in product(grid.top_k, grid.temperature)]
    cells = [_GREEDY if cell.greedy else cell for cell in cells]
    with model.start(tokens, 0, grid.samples, longest, replay=False) as forks:
        drawn = {
            cell: sample(model, forks, cell, draws[..., :1] if cell.greedy else draws, None, ends)
            for cell in dict.fromkeys(cells)
        }
    written = []
    for at, before in enumerate(tokens):
        chunks = [
            drawn[cell][at][0 if cell.greedy else index][:length]
            for cell, length, index in product(cells, grid.length, range(grid.samples))
        ]
        written.append(added_texts(model, before, chunks, ends))
    return written, sum(len(chunk) for cell in drawn.values() for row in cell for chunk in row)


def _from_a_server(
    model: RemoteModel, prompts: Sequence[NumberedPrompt], grid: Grid
) -> tuple[list[list[str]], int]:
    """A server's text cannot be cut by tokens, so each length is drawn by itself."""
    starts = [Hypothesis(prompt, hash((grid.seed, index))) for index, prompt in prompts]
    written: list[list[str]] = [[] for _ in prompts]
    sampled = 0
    for top_k, temperature, length in product(grid.top_k, grid.temperature, grid.length):
        drafter = RemoteDrafter(model, Settings(top_k=top_k, temperature=temperature))
        for at, chunk in enumerate(
            drafter.draft(starts, DraftRequest(range(grid.samples), length))
        ):
            written[at // grid.samples].append(chunk.text)
            sampled += chunk.length or 0
    return written, sampled
