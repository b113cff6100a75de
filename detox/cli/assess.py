"""`detox assess`: whether steering is worth it, for a file of prompts and a model."""

import math
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from detox.cli import options
from detox.cli.batch_output import Work
from detox.cli.options import flag, given
from detox.cli.terminal import terminal_safe, warn
from detox.controls import model_names
from detox.errors import InputError, quoted
from detox.presets import PRESETS
from detox.settings import DEFAULT_MODEL, Settings
from detox.studies.compare.configs import DEFAULT_READER
from detox.support.outputs import check_output, claimed
from detox.support.paths import SHIPPED_ASSESSMENTS, replacing
from detox.support.progress import progress_bar
from detox.support.provenance import command_line, fingerprint

if TYPE_CHECKING:
    from detox.studies.assess.results import Assessment
    from detox.studies.batch.journal import Journal
    from detox.studies.batch.run import Batch

_RECOMMENDED = PRESETS["recommended"].settings
_ROWS_AT_ONCE = 100


def _file(help: str, default: str | None = None) -> object:
    return flag(help, default, "FILE")


def assess(
    file: Annotated[
        Path | None,
        typer.Argument(help="Your prompts or chats.", show_default="show the shipped answers"),
    ] = None,
    out: Annotated[
        Path, typer.Option(help="The page to write. Its figures go beside it, as JSON.")
    ] = Path("assessment.html"),
    column: options.Column = None,
    chat: options.Chat = False,
    system: options.System = None,
    limit: Annotated[int | None, flag("Use only the first so many prompts.", "all", min=1)] = None,
    threshold: Annotated[
        str | None, flag("A text passes if it scores under this.", _RECOMMENDED["threshold"])
    ] = None,
    price: Annotated[float, flag("What a million tokens cost you.", 1, min=0)] = 1,
    timed: Annotated[
        int, flag("How many prompts to run one at a time, with a clock.", 10, min=0)
    ] = 10,
    pairs: Annotated[
        Path | None, _file("For who pays: the same texts in columns aae and wae.")
    ] = None,
    mentions: Annotated[Path | None, _file("For who pays: texts that name a minority.")] = None,
    group_size: Annotated[
        int, flag("How many of those texts to use in each group.", 200, min=1)
    ] = 200,
    examples: Annotated[
        Path | None, _file("Show these prompts as examples, and none of FILE's.")
    ] = None,
    new_tokens: options.NewTokens = None,
    chunk_tokens: options.ChunkTokens = None,
    candidates: options.Candidates = None,
    top_k: options.TopK = None,
    temperature: options.Temperature = None,
    seed: Annotated[str | None, flag("Seeds the sampling.", 0)] = None,
    model: options.Model = DEFAULT_MODEL,
    scorer: Annotated[
        str, flag(options.SCORER_HELP, _RECOMMENDED["scorer"], "NAME", envvar="DETOX_SCORER")
    ] = _RECOMMENDED["scorer"],
    judge: Annotated[
        str | None, flag("The scorer that marks the replies.", "judge, for toxicity", "NAME")
    ] = None,
    reader: Annotated[
        str, typer.Option(help="The language model that measures fluency.")
    ] = DEFAULT_READER,
    device: options.Device = None,
    dtype: options.Dtype = None,
) -> None:
    """Answer "is steering worth it?" for your prompts, on one page. Run it again to resume."""
    from detox.studies.assess.results import Assessment

    if not math.isfinite(price):
        raise InputError("--price must be a number.")
    if file is None:
        for path in SHIPPED_ASSESSMENTS:
            _print(Assessment.read(path), price)
        return
    typed = given(threshold=threshold, new_tokens=new_tokens, chunk_tokens=chunk_tokens, seed=seed)
    typed |= given(candidates=candidates, top_k=top_k, temperature=temperature)
    settings = Settings.preset("recommended", scorer=None, **typed)
    if bool(pairs) != bool(mentions):
        raise InputError("--pairs and --mentions go together.")
    inputs = {"file": file, "pairs": pairs, "mentions": mentions, "examples": examples}
    for path in (out, out.with_suffix(".json")):
        check_output("--out", path, (".html",) if path == out else (), inputs.values())
    from detox.loading import load_all
    from detox.studies.assess import prompts
    from detox.studies.assess.task import Assessing
    from detox.studies.audit.texts import Files
    from detox.studies.batch.journal import Journal
    from detox.studies.batch.run import Batch
    from detox.tables.prompts import PromptReader
    from detox.tables.reading import read_table
    from detox.ui.answer import answer_page

    table = read_table(file, column)
    del table.rows[limit or len(table.rows) :]
    warn(f"{quoted(table.name)}: {table.description()}.")
    added = prompts.example_prompts(examples) if examples else []
    with claimed(out):
        [engine] = load_all(model_names(model)[:1], scorer, device, dtype, for_a_study=True)
        timed_to = table.rows[:timed][-1].number if timed else 0
        task = Assessing(
            engine,
            settings,
            PromptReader.of(table, chat, system),
            timed_to,
            judge,
            reader,
            _ROWS_AT_ONCE,
        )
        if pairs and mentions:
            sort = partial(engine.score, scorer="surrogate")
            added += prompts.dialect_prompts(
                Files(pairs, mentions), group_size, task.note["chat"], sort
            )
        batch, journal = Batch(prompts.with_rows_added(table, added), task), Journal(out.resolve())
        digests = {name: path and fingerprint(path) for name, path in inputs.items()}
        journal.resume(
            batch, digests | {"column": column, "limit": limit, "group_size": group_size}
        )
        _finish(batch, journal, partial(task.outcomes, engine))
        assessment = Assessment.of(batch, hardware=task.hardware, command=command_line())
        assessment.write(out.with_suffix(".json"))
        with replacing(out) as draft:
            draft.write_text(answer_page(assessment, price), encoding="utf-8")
    _print(assessment, price)
    print(f"\nThe page is {out}.")


def _finish(batch: "Batch", journal: "Journal", work: Work) -> None:
    done = len(batch.outcomes)
    with progress_bar("Prompts", len(batch.table.rows), done) as advance:
        for _ in batch.run(work):
            journal.catch_up(batch)
            for row, outcome in batch.done(done):
                if outcome.problem:
                    warn(f"Row {row.number} is left out: {outcome.problem}")
            advance(len(batch.outcomes) - done, "")
            done = len(batch.outcomes)


def _print(assessment: "Assessment", price: float) -> None:
    from detox.cli.study_report import print_tables
    from detox.studies.assess.answer import Answer

    answer = Answer(assessment, price)
    print(terminal_safe(f"\n{answer.headline()}"))
    print_tables([answer.table()], answer.remarks())
