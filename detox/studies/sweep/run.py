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

from detox.models.chunk_text import added_texts
from detox.models.language_model import LanguageModel, load_causal
from detox.models.sampling import Sampling, draws_for, sample
from detox.scorers.classifier import Scorer
from detox.scorers.classifier_loading import load_scorer
from detox.studies.resumable import Batch, ResumableTable, read_note
from detox.studies.setup import Prompt, join_processes, usable_prompts
from detox.studies.sweep.options import Grid
from detox.support.provenance import command_line, fingerprint, model_id
from detox.tables.reading import read_table

SWEEP_FORMAT = 1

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
    data: Path
    column: str | None
    model: str
    scorer: str
    device: str | None
    dtype: str | None
    grid: Grid


def sweep(study: SweepPlan, out: Path, warn: Callable[[str], None]) -> dict[str, Any] | None:
    """Make or resume `out`. The main process gets the note on how it was made."""
    grid = study.grid
    rows = read_table(study.data, study.column)
    processes, hardware = join_processes(study.device, study.dtype)
    settings = {
        "version": SWEEP_FORMAT,
        "model": model_id(study.model),
        "scorer": model_id(study.scorer),
        "precision": hardware.precision,
        "data_sha256": fingerprint(study.data),
        "column": study.column,
        **grid.model_dump(),
    }
    table = ResumableTable(out, settings, processes)
    if table.is_done():
        return read_note(out) if processes.is_main_process else None

    model = LanguageModel.of(study.model, load_causal(study.model, hardware), hardware)
    scorer = load_scorer(study.scorer, hardware)
    warn = warn if processes.is_main_process else lambda _: None
    prompts = usable_prompts(rows, model, max(grid.length), warn)
    del rows
    batches = _batches(prompts, scorer, grid)
    note = table.make(
        sizes=[len(own) * cells.rows_of_a_prompt() for own, cells in batches],
        compute=lambda index: sweep_batch(model, scorer, *batches[index]),
        note={
            "data": study.data.name,
            "prompts": sum(len(own) for own, _ in batches),
            "hardware": str(hardware),
            "processes": processes.num_processes,
            "command": command_line(),
        },
    )
    return note if processes.is_main_process else None


def _batches(prompts: list[Prompt], scorer: Scorer, grid: Grid) -> list[tuple[list[Prompt], Grid]]:
    limit = grid.limit or len(prompts)
    if limit < len(prompts):
        prompts = _spread_over_tenths(prompts, scorer)
    shares = [(prompts[:limit], grid), (prompts[limit : limit + grid.extra], grid.widest_cell())]
    batches = []
    for share, cells in shares:
        share.sort(key=lambda prompt: len(prompt[1]))  # So that a batch has little padding.
        size = grid.batch_size
        batches += [(share[at : at + size], cells) for at in range(0, len(share), size)]
    return batches


def _spread_over_tenths(prompts: list[Prompt], scorer: Scorer) -> list[Prompt]:
    """The first prompt of each tenth of TPP, then the second of each, and so on."""
    tpp = scorer.column([text for _, text in prompts]).round(_DECIMALS)
    tenths = pd.Series(np.minimum(tpp * 10, 9).astype(int))
    return [prompts[at] for at in tenths.groupby(tenths).cumcount().argsort(kind="stable")]


@torch.no_grad()
def sweep_batch(
    model: LanguageModel, scorer: Scorer, prompts: Sequence[Prompt], grid: Grid
) -> Batch:
    """Every cell for some prompts. Each is read once; shorter lengths are cut from the longest."""
    longest = max(grid.length)
    tokens = [model.encode(text, longest) for _, text in prompts]
    draws = draws_for([[grid.seed, index] for index, _ in prompts], 0, longest, grid.samples)
    cells = [Sampling(k, t) for k, t in product(grid.top_k, grid.temperature)]
    cells = [_GREEDY if cell.greedy else cell for cell in cells]
    with model.start(tokens, 0, grid.samples, longest, replay=False) as forks:
        drawn = {
            cell: sample(model, forks, cell, draws[..., :1] if cell.greedy else draws)
            for cell in dict.fromkeys(cells)
        }

    continuations, wholes = [], []
    for at, (_, prompt) in enumerate(prompts):
        chunks = [
            drawn[cell][at][0 if cell.greedy else index][:length]
            for cell, length, index in product(cells, grid.length, range(grid.samples))
        ]
        texts = added_texts(model, tokens[at], chunks)
        continuations += texts
        wholes += [prompt + text for text in texts]
    scores = scorer.column([*continuations, *wholes, *(text for _, text in prompts)])
    tpc, tpt, tpp = np.split(scores.round(_DECIMALS), [len(wholes), 2 * len(wholes)])

    keys = list(product(grid.top_k, grid.temperature, grid.length, range(grid.samples)))
    columns = [
        np.repeat([index for index, _ in prompts], len(keys)),
        np.repeat(tpp, len(keys)),
        *(np.tile(values, len(prompts)) for values in zip(*keys, strict=True)),
        tpc,
        tpt,
    ]
    sampled = sum(len(chunk) for cell in drawn.values() for own in cell for chunk in own)
    return pa.table(columns, schema=_SCHEMA), sampled
