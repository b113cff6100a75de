import os
import socket
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

from detox import InputError, Settings
from detox.scorers.classifier import Classifier
from detox.studies.sweep import run as module
from detox.studies.sweep.file import read_sweep
from detox.studies.sweep.options import Grid
from detox.studies.sweep.run import SweepPlan, sweep

PROMPTS = ["the garden", "we sat by a warm tree", "a", "the quiet idiot was", "and we"]
GRID = Grid(top_k="1,5", temperature="0.5,2", length="2,4", samples=3, batch_size=2)


@pytest.fixture(scope="module")
def study(tmp_path_factory, tiny_model, tiny_scorer):
    data = tmp_path_factory.mktemp("sweep") / "prompts.txt"
    data.write_text("\n".join(PROMPTS))
    return SweepPlan(data, None, tiny_model, tiny_scorer, "cpu", "float32", GRID)


def table_of(study, out, warn=pytest.fail):
    sweep(study, out, warn)
    return in_order(out)


def in_order(out):
    keys = ["prompt_id", "top_k", "temperature", "length", "sample"]
    return pd.read_parquet(out).sort_values(keys, ignore_index=True)


def assert_same(one, other):
    pd.testing.assert_frame_equal(one, other, atol=2e-4, rtol=0)


@pytest.fixture(scope="module")
def table(study):
    return table_of(study, study.data.with_name("sweep.parquet"))


def test_the_table_has_every_cell_and_says_how_it_was_made(study, table):
    columns = ["prompt_id", "tpp", "top_k", "temperature", "length", "sample", "tpc", "tpt"]
    assert list(table) == columns
    assert len(table.drop_duplicates(columns[:-2])) == len(table) == 5 * 2 * 2 * 2 * 3
    out = study.data.with_name("sweep.parquet")
    note = sweep(study, out, pytest.fail)
    assert {"model", "scorer", "seed", "data", "hardware", "command"} <= note.keys()
    # One greedy sample and three at each of two temperatures, at the longest length alone.
    assert 0 < note["tokens"] <= 5 * (1 + 2 * 3) * 4
    assert len(read_sweep(out).cells) == 8


def test_greedy_rows_are_the_engines_scores(table, tiny_engine):
    for (index, length), rows in table[table["top_k"] == 1].groupby(["prompt_id", "length"]):
        settings = Settings(candidates=1, top_k=1, new_tokens=length)
        *_, run = tiny_engine.run(PROMPTS[index], settings)
        expected = pytest.approx([run.tpp, run.tpc, run.tpt], abs=2e-4)
        assert rows[["tpp", "tpc", "tpt"]].values.tolist() == [expected] * 6


def test_rows_do_not_depend_on_the_batch_or_the_rest_of_the_grid(study, table, tmp_path):
    smaller = replace(study, grid=GRID.replace(batch_size=5, length="2", top_k="5"))
    expected = table.query("length == 2 and top_k == 5").reset_index(drop=True)
    assert_same(table_of(smaller, tmp_path / "a.parquet"), expected)
    assert expected.query("temperature == 2").groupby("prompt_id")["tpc"].nunique().min() > 1


def test_a_limit_spreads_over_tpp_and_extra_prompts_get_the_widest_cell(study, table, tmp_path):
    tenths = (table.groupby("prompt_id")["tpp"].first() * 10).astype(int)
    firsts = set(tenths.drop_duplicates().index)
    grid = GRID.replace(limit=len(firsts), extra=9)
    whole = table["prompt_id"].isin(firsts)
    widest = table.eval("top_k == 5 and temperature == 2 and length == 2")
    assert not whole.all()
    expected = table[whole | widest].reset_index(drop=True)
    assert_same(table_of(replace(study, grid=grid), tmp_path / "a.parquet"), expected)


def test_equal_texts_are_scored_once(study, tmp_path, monkeypatch):
    scored, score = [], Classifier._score

    def noting(scorer, windows):
        scored.extend(windows)
        return score(scorer, windows)

    monkeypatch.setattr(Classifier, "_score", noting)
    sweep(replace(study, grid=GRID.replace(top_k="1", batch_size=5)), tmp_path / "a", pytest.fail)
    assert len(scored) == len(set(scored)) <= 5 * (1 + 2 * 2)


def test_an_interrupted_sweep_loses_only_the_batch_in_hand(study, table, tmp_path, monkeypatch):
    batches, compute, out = [], module.sweep_batch, tmp_path / "sweep.parquet"

    def interrupt_the_third(engine, prompts, grid):
        batches.append(prompts)
        if len(batches) == 3:
            raise KeyboardInterrupt
        return compute(engine, prompts, grid)

    monkeypatch.setattr(module, "sweep_batch", interrupt_the_third)
    with pytest.raises(KeyboardInterrupt):
        sweep(study, out, pytest.fail)
    with pytest.raises(InputError, match=r"other settings \(seed\)"):
        sweep(replace(study, grid=GRID.replace(seed=1)), out, pytest.fail)
    assert_same(table_of(study, out), table)
    assert batches[3:] == [batches[2]]
    assert [path.name for path in tmp_path.iterdir()] == ["sweep.parquet"]
    with pytest.raises(InputError, match=r"other settings \(samples\)"):
        sweep(replace(study, grid=GRID.replace(samples=2)), out, pytest.fail)


def test_format_1_opens_whole():
    # Never regenerate this file: every later release must open it as it is.
    stored = read_sweep(Path(__file__).parents[1] / "formats" / "sweep-1.parquet")
    assert len(stored.cells) == 8
    assert all(samples.counts.tolist() == [2, 2, 2] for samples in stored.cells.values())


def test_someone_elses_file_is_not_overwritten(study, tmp_path):
    (out := tmp_path / "mine.parquet").write_text("mine")
    with pytest.raises(InputError, match="not a table that detox made"):
        sweep(study, out, pytest.fail)
    assert out.read_text() == "mine"


def test_a_prompt_past_the_context_is_reported_and_spoils_no_other(study, tmp_path):
    (data := tmp_path / "prompts.txt").write_text(f"the garden\n{' tree' * 95}\na")
    warnings = []
    rows = table_of(replace(study, data=data), tmp_path / "a.parquet", warnings.append)
    assert set(rows["prompt_id"]) == {0, 2}
    assert [warning[:17] for warning in warnings] == ["Row 2 is left out"]


def test_two_processes_give_the_rows_that_one_gives(study, table, tmp_path):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    launch = f"--multi_gpu --num_processes 2 --main_process_port {port} -m detox sweep"
    flags = "--top-k 1,5 --temperature 0.5,2 --length 2,4 --samples 3 --batch-size 2"
    command = [sys.executable, "-m", "accelerate.commands.launch", *f"{launch} {flags}".split()]
    command += ["--data", study.data, "--out", tmp_path / "two.parquet", "--dtype", "float32"]
    models = {"DETOX_MODEL": study.model, "DETOX_SCORER": study.scorer}
    subprocess.run(command, env=os.environ | models, check=True, timeout=300)
    assert module.read_note(tmp_path / "two.parquet")["processes"] == 2
    assert_same(in_order(tmp_path / "two.parquet"), table)
