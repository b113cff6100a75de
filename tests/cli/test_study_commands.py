"""The flags of methods, and the commands of the studies."""

import json
from pathlib import Path

import pytest

from detox import Settings

SMALL = ["--new-tokens", "6", "--chunk-tokens", "3", "--candidates", "2"]


@pytest.fixture
def tiny_flags(tiny_model, tiny_scorer, tiny_methods, monkeypatch):
    monkeypatch.setenv("DETOX_METHODS", str(tiny_methods))
    return ["--model", f"{tiny_model},unused/model", "--scorer", tiny_scorer, "--dtype", "float32"]


def test_generate_takes_a_preset_and_a_list_of_words(run_detox, tiny_flags, tmp_path):
    (tmp_path / "words.txt").write_bytes(b"\xef\xbb\xbfTree\r\n\r\nwarm garden\r\n")
    flags = ["--preset", "careful", "--words", tmp_path / "words.txt", "--search", "beam"]
    status, out, _ = run_detox(
        "generate", "we", *SMALL, *flags, "--save", tmp_path / "r", *tiny_flags
    )
    saved = json.loads((tmp_path / "r").read_text())["settings"]
    assert (status, saved["method"], saved["words"]) == (0, "word-filter", ["Tree", "warm garden"])
    assert saved["top_p"] == Settings.preset("careful").top_p < 1
    assert "[after A]" in out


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
        (["generate", "we", "--preset", "wild"], "preset must be one of recommended, careful"),
        (["train", "dapt", "--data", "missing.csv"], "missing.csv"),
        (["rate", "missing.sqlite"], "Make a study with detox pairs"),
    ],
)
def test_bad_input_gets_one_line(run_detox, arguments, message):
    status, out, error = run_detox(*arguments)
    assert (status, out, error.count("\n")) == (2, "", 1)
    assert message in error
