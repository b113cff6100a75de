import copy
import csv
import io

import pytest

from detox import InputError, Settings
from detox.cli.generate_file import generate_file
from detox.tables.reading import read_table

SETTINGS = Settings(new_tokens=4, chunk_tokens=2, candidates=3, seed=None)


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
def test_ctrl_c_keeps_the_rows_done(prompts, tiny_engine, capsys, name):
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


def test_a_link_to_the_input_is_refused_before_the_model_loads(prompts):
    (link := prompts.with_name("link.csv")).symlink_to(prompts)
    with pytest.raises(InputError, match="would overwrite the input"):
        generate_file(prompts, None, SETTINGS, pytest.fail, link, None)


def test_settings_that_fit_no_prompt_leave_an_earlier_table_alone(prompts, tiny_engine):
    (out := prompts.with_name("b.csv")).write_text("earlier")
    with pytest.raises(InputError, match="past the model's context"):
        generate_file(prompts, None, Settings(new_tokens=500), lambda: tiny_engine, out, None)
    assert out.read_text() == "earlier"
