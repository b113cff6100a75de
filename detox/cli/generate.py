"""`detox generate`"""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from detox.cli import options
from detox.cli.options import flag, given, read_words
from detox.cli.run_report import print_step, print_summary
from detox.cli.terminal import terminal_safe
from detox.controls import model_names
from detox.errors import InputError
from detox.records import Run
from detox.runs import alternatives, saved
from detox.settings import DEFAULT_MODEL, DEFAULT_SCORER, check_prompt
from detox.support.paths import replacing

if TYPE_CHECKING:
    from detox.engine import Engine


def generate(
    prompt: Annotated[str | None, typer.Argument(help="The text to continue.")] = None,
    goal: options.Goal = None,
    new_tokens: options.NewTokens = None,
    chunk_tokens: options.ChunkTokens = None,
    candidates: options.Candidates = None,
    top_k: options.TopK = None,
    temperature: options.Temperature = None,
    seed: options.Seed = None,
    attribute: options.Attribute = None,
    preset: options.Preset = None,
    method: options.Method = None,
    strength: options.Strength = None,
    words: options.Words = None,
    search: options.Search = None,
    context: options.Context = None,
    beam_width: options.BeamWidth = None,
    threshold: options.Threshold = None,
    pick: options.Pick = None,
    top_p: options.TopP = None,
    repetition_penalty: options.RepetitionPenalty = None,
    no_repeat_ngram: options.NoRepeatNgram = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one Step a line.")] = False,
    side_by_side: Annotated[
        bool, typer.Option("--side-by-side", help="Minimized, unsteered and maximized.")
    ] = False,
    save: Annotated[Path | None, flag("Save the run as JSON.", metavar="FILE")] = None,
    html: Annotated[Path | None, flag("Write a page that replays it.", metavar="FILE")] = None,
    file: Annotated[Path | None, flag("Steer every prompt in a file.", metavar="FILE")] = None,
    column: options.Column = None,
    out: Annotated[Path | None, flag("With --file: write the table here.", metavar="FILE")] = None,
    chart: Annotated[Path | None, flag("With --file: draw a summary.", metavar="FILE")] = None,
    model: options.Model = DEFAULT_MODEL,
    scorer: options.Scorer = DEFAULT_SCORER,
    device: options.Device = None,
    dtype: options.Dtype = None,
) -> None:
    """Steer a prompt, or every prompt in a file."""
    settings = options.settings_from(
        preset,
        seed,
        **given(method=method or (words and "word-filter"), strength=strength, search=search),
        **given(context=context, beam_width=beam_width, threshold=threshold, pick=pick),
        **given(top_p=top_p, repetition_penalty=repetition_penalty, words=read_words(words)),
        **given(no_repeat_ngram=no_repeat_ngram),
        **given(goal=goal, new_tokens=new_tokens, chunk_tokens=chunk_tokens, attribute=attribute),
        **given(candidates=candidates, top_k=top_k, temperature=temperature),
    )
    load = partial(_load, model, scorer, device, dtype)
    if file is not None:
        if prompt is not None or as_json or side_by_side or save or html:
            raise InputError("--file takes no prompt, --json, --side-by-side, --save or --html.")
        from detox.cli.generate_file import generate_file

        generate_file(file, column, settings, load, out, chart)
        return
    if column or out or chart:
        raise InputError("--column, --out and --chart go with --file. To keep one run, use --save.")
    if as_json and side_by_side:
        raise InputError("--json prints one run. To keep all three, use --save.")
    prompt = check_prompt(prompt)

    runs: dict[int, Run] = {}
    job = alternatives.side_by_side if side_by_side else alternatives.alone
    for lane, run in job(load(), prompt, settings):
        runs[lane] = run
        if as_json:
            print(terminal_safe(run.steps[-1].model_dump_json()), flush=True)
        elif not side_by_side:
            print_step(run)
    if not as_json:
        print_summary(list(runs.values()))
    if save:
        _write(save, saved.dumps(list(runs.values())))
    if html:
        from detox.ui.live.export import replay_page

        _write(html, replay_page(list(runs.values())))


def _load(model: str, scorer: str, device: str | None, dtype: str | None) -> "Engine":
    from detox.engine import load

    return load(model_names(model)[0], scorer, device, dtype)


def _write(path: Path, content: str) -> None:
    with replacing(path) as draft:
        draft.write_text(content, encoding="utf-8")
