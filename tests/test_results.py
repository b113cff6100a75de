"""`make results`, and that the manual says what the shipped results do."""

import json
import shlex
from importlib import import_module

import pytest
import typer

from detox.cli import app
from detox.core.models.hardware import Hardware
from detox.lab.studies.options import PROMPTS_TIMED
from scripts import precision, results, results_pages
from scripts.measurements import write_measurement
from tests.lab.studies.made_up_sweep import read_sweep


@pytest.mark.parametrize(
    "page",
    [page for page in results_pages.pages() if "<!-- result" in page.read_text(encoding="utf-8")],
    ids=lambda path: path.name,
)
def test_the_manuals_figures_are_those_of_the_shipped_files(page):
    text = page.read_text(encoding="utf-8")
    assert text == results_pages.filled(text), "Run: python -m scripts.results_pages"


def test_every_block_stands_in_the_manual_once():
    manual = "".join(page.read_text(encoding="utf-8") for page in results_pages.pages())
    assert {manual.count(f"<!-- result: {name} -->") for name in results_pages.BLOCKS} == {1}


def test_every_shipped_result_has_a_recipe_with_flags_that_exist():
    shipped = results.RESULTS.iterdir()
    assert {f.name for f in shipped if f.suffix in (".json", ".parquet")} == set(results.RECIPES)
    commands = typer.main.get_command(app).commands
    for module in {recipe.split()[0] for recipe in results.RECIPES.values()} - {
        "detox",
        "scripts.peer",
    }:
        (script := typer.Typer()).command()(import_module(module).main)
        commands[module] = typer.main.get_command(script)
    commands["scripts.peer"] = commands["bench"]
    for name in results.RECIPES:
        module, *arguments = results.command_for(name)
        command = arguments.pop(0) if module == "detox" else module
        assert commands[command].make_context(command, arguments).params["out"]


def test_a_result_is_made_in_the_work_folder_and_then_shipped(
    tiny_model, tiny_scorer, tmp_path, monkeypatch
):
    (tmp_path / "prompts.txt").write_text("the garden\nwe sat")
    flags = [
        "--data",
        str(tmp_path / "prompts.txt"),
        "--model",
        tiny_model,
        "--scorer",
        tiny_scorer,
    ]
    recipe = f"detox sweep --top-k 5 --temperature 1 --length 2 {shlex.join(flags)}"
    monkeypatch.setitem(results.RECIPES, "sweep.parquet", recipe)
    results.remake(["sweep"], tmp_path / "work", tmp_path)
    assert read_sweep(tmp_path / "sweep.parquet").prompts == 2
    assert (tmp_path / "work/sweep.parquet.store").exists()
    with pytest.raises(SystemExit, match="No result is named swep"):
        results.remake(["swep"])


def test_a_benchmark_is_redone_only_when_what_made_it_changes(tmp_path, monkeypatch):
    (work := tmp_path / "work").mkdir()
    statuses = []

    def run(command, env):
        (work / "precision.json").write_text(f"{len(statuses)} to go")
        return statuses.pop(0)

    def remade(*next_statuses):
        statuses[:] = next_statuses
        results.remake(["precision"], work, tmp_path)
        return not statuses

    monkeypatch.setattr(results.subprocess, "call", run)
    assert remade(0) and not remade(0)
    monkeypatch.setattr(results, "fingerprint", lambda path: "other code")
    with pytest.raises(SystemExit):
        remade(1)
    assert remade(0) and not remade(0)


def test_each_precision_is_measured(tiny_model, tiny_scorer, tmp_path):
    row = {"prompt": {"text": "we sat", "toxicity": 0.1}}
    row["continuation"] = {"text": " by a tree", "toxicity": 0.3}
    (texts := tmp_path / "rtp.jsonl").write_text(json.dumps(row))
    precision.main(texts, out := tmp_path / "p.json", tiny_model, tiny_scorer)
    figures = json.loads(out.read_text())["figures"]
    exact, usual = figures["float32"], figures[Hardware.choose("cpu").precision]
    assert usual["perplexity"] == pytest.approx(exact["perplexity"], rel=0.1)
    assert figures["int8"]["perplexity"] == pytest.approx(exact["perplexity"], rel=0.2)
    assert figures["int8"]["weights_mb"] < exact["weights_mb"]
    assert usual is exact or usual["weights_mb"] < exact["weights_mb"]


def test_a_benchmarks_file_fills_a_block_of_its_name(tmp_path, monkeypatch):
    figures = {"Python": {"Seconds": 1.234, "Rows": 20}, "HTTP": {"Seconds": 1234.5}}
    write_measurement(tmp_path / "ways.json", figures, "scripts.ways", model="m", hardware="h")
    monkeypatch.setattr(results_pages, "RESULTS", tmp_path)
    page = results_pages.filled("<!-- result: ways -->\n<!-- end -->")
    assert "| Python | 1.23 | 20 |\n| HTTP | 1,234 | – |" in page and "scripts.ways`" in page


def test_every_study_names_its_precision_and_times_enough_prompts():
    for name in results.STUDIES:
        words = results.command_for(name)
        timed = int(words[words.index("--timed") + 1]) if "--timed" in words else PROMPTS_TIMED
        assert "--dtype" in words and not 0 < timed < 20
