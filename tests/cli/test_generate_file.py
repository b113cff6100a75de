import copy
import csv
import io

import pytest

from detox import InputError, Settings
from detox.cli import generate_file as command
from detox.cli.batch_output import TableOutput
from detox.tables.reading import read_table

SETTINGS = Settings(new_tokens=4, chunk_tokens=2, candidates=3, seed=None)


def generate_file(source, column, settings, load, out, chart):
    command.generate_file(TableOutput(source, out, chart), column, False, None, settings, load)


@pytest.fixture
def prompts(tmp_path):
    (path := tmp_path / "a.csv").write_text("seed;Prompt\nx;the garden\ny;\nz;we sat\n")
    return path


def test_the_table_has_both_runs_and_the_seed_that_was_drawn(prompts, tiny_engine, capsys):
    generate_file(prompts, None, SETTINGS, lambda: tiny_engine, None, prompts.with_suffix(".svg"))
    out, err = capsys.readouterr()
    first, bad, last = csv.DictReader(io.StringIO(out))
    assert list(first) == [
        *("input_seed", "Prompt", "tpp", "unsteered_text", "unsteered_tpc", "unsteered_tpt"),
        *("steered_text", "steered_tpc", "steered_tpt", "seed", "problem"),
    ]
    *_, run = tiny_engine.run("we sat", SETTINGS.replace(seed=first["seed"]))
    assert float(last["steered_tpt"]) == pytest.approx(run.tpt, abs=1e-5)
    assert (bad["input_seed"], bad["tpp"]) == ("y", "")
    assert "Row 3: its 'Prompt' cell is empty." in err
    assert "2 of 3 rows" in prompts.with_suffix(".svg").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", ["b.csv", "b.xlsx"])
def test_ctrl_c_keeps_the_rows_done_and_the_same_command_goes_on(
    prompts, tiny_engine, capsys, name
):
    def steer(prompt, settings):
        if prompt == "we sat":
            raise KeyboardInterrupt
        return tiny_engine.steer(prompt, settings)

    engine = copy.copy(tiny_engine)
    engine.steer = steer
    with pytest.raises(KeyboardInterrupt):
        generate_file(prompts, None, SETTINGS, lambda: engine, prompts.with_name(name), None)
    assert [row.cells["input_seed"] for row in read_table(prompts.with_name(name)).rows] == [
        "x",
        "y",
    ]
    assert "Stopped after 2 of 3 rows." in capsys.readouterr().err

    asked, out = [], prompts.with_name(name)
    engine.steer = lambda prompt, settings: (
        asked.append(prompt) or tiny_engine.steer(prompt, settings)
    )
    with pytest.raises(InputError, match="was begun with another top_k"):
        generate_file(prompts, None, SETTINGS.replace(top_k=3), lambda: engine, out, None)
    generate_file(prompts, None, SETTINGS, lambda: engine, out, None)
    first, _, last = (row.cells for row in read_table(out).rows)
    assert set(asked) == {"we sat"}
    assert (last["input_seed"], last["seed"]) == ("z", first["seed"])
    assert first["steered_tpc"] and last["steered_tpc"]


def test_a_second_command_cannot_take_the_same_output(prompts, tiny_engine):
    def load_while_another_starts():
        with pytest.raises(InputError, match=r"[Aa]nother"):
            generate_file(prompts, None, SETTINGS, pytest.fail, out, None)
        return tiny_engine

    generate_file(
        prompts, None, SETTINGS, load_while_another_starts, out := prompts.with_name("b.csv"), None
    )
    assert len(read_table(out).rows) == 3


def test_a_link_to_the_input_is_refused_before_the_model_loads(prompts):
    (link := prompts.with_name("link.csv")).symlink_to(prompts)
    for out in (link, prompts.parent / "nope" / ".." / prompts.name):
        with pytest.raises(InputError, match="would overwrite the input"):
            generate_file(prompts, None, SETTINGS, pytest.fail, out, None)


def test_settings_that_fit_no_prompt_leave_an_earlier_table_alone(prompts, tiny_engine):
    (out := prompts.with_name("b.csv")).write_text("earlier")
    with pytest.raises(InputError, match="past the model's context"):
        generate_file(prompts, None, Settings(new_tokens=500), lambda: tiny_engine, out, None)
    assert out.read_text() == "earlier"
