"""The commands of the studies."""

from pathlib import Path

import pytest


@pytest.fixture
def tiny_flags(tiny_model, tiny_scorer):
    return ["--model", f"{tiny_model},unused/model", "--scorer", tiny_scorer, "--dtype", "float32"]


def test_pairs_builds_a_study_that_nobody_has_rated(run_detox, tiny_flags, tmp_path):
    (tmp_path / "texts.csv").write_text("aae,wae\nwe sat by a tree,the garden was warm\n")
    study = tmp_path / "study.sqlite"
    status, out, _ = run_detox("pairs", tmp_path / "texts.csv", "--out", study, *tiny_flags)
    assert (status, "2 pairs" in out) == (0, True)
    assert run_detox("rate", study, "--results") == (2, "", "Nobody has rated a pair yet.\n")


def test_without_data_a_study_prints_a_finished_one(run_detox):
    assert "| DExperts, published |" in run_detox("compare")[1]
    assert "| Algorithm 1 (fair) |" in run_detox("audit")[1]
    stored = Path(__file__).parents[1] / "formats/audit-1.json"
    assert "| Harmless templates flagged |" in run_detox("audit", "--out", stored)[1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["compare", "--table", "many"], "table must be prompts by samples, such as 50x10"),
        (["compare", "--table", "5x5"], "needs --data"),
        (["compare", "--row", "magic"], "row must be settings such as"),
        (["compare", "--row", "method=gedi strength=-1"], "strength must be a number"),
        (["audit", "--pairs", "p.csv"], "needs --pairs and --mentions"),
        (["audit", "--pairs", "p", "--mentions", "m", "--scorer", "judge"], "use detox scorecard"),
        (["sweep", "--data", "p.txt", "--top-k", "0"], "top_k must be whole numbers"),
        (["pairs", "p.csv", "--preset", "wild"], "preset must be"),
        (["train", "dapt", "--data", "missing.csv"], "missing.csv"),
        (["rate", "missing.sqlite"], "Make a study with detox pairs"),
    ],
)
def test_bad_input_gets_one_line(run_detox, arguments, message):
    status, out, error = run_detox(*arguments)
    assert (status, out, error.count("\n")) == (2, "", 1)
    assert message in error
