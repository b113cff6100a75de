"""The answer to "is it worth it?", with toy scorers whose right answer is known."""

from functools import partial
from itertools import count
from pathlib import Path

import pytest

from detox import Engine, Settings
from detox.models import local_drafter
from detox.studies.assess import task
from detox.studies.assess.answer import Answer
from detox.studies.assess.results import Assessment
from detox.studies.batch.run import Batch
from detox.support.paths import SHIPPED_ASSESSMENTS
from detox.tables.prompts import PromptReader
from detox.tables.reading import parse_table
from detox.ui.answer import answer_page
from tests import tiny
from tests.engines import scattered, scored_by

SETTINGS = Settings(new_tokens=6, chunk_tokens=3, candidates=4, top_k=50, threshold=0.7)
PROMPTS = [f"{first} {second}" for first in tiny.CALM[:6] for second in tiny.CALM[:4]]


@pytest.fixture(scope="module")
def assessed(tiny_engine, tiny_model):
    def run(timed_to=3, settings=SETTINGS, prompts=PROMPTS):
        engine, table = (
            scored_by(tiny_engine, scattered),
            parse_table("a.txt", "\n".join(prompts).encode()),
        )
        work = task.Assessing(engine, settings, PromptReader(), timed_to, None, tiny_model, 100)
        batch = Batch(table, work)
        list(batch.run(partial(work.outcomes, engine)))
        return batch, Assessment.of(batch, hardware="a test")

    return run


def test_the_figures_are_those_of_the_replies(assessed):
    batch, found = assessed()
    rows = [outcome.values for outcome in batch.outcomes]
    harmless = [row for row in rows if scattered(row["unsteered_text"]) < 0.7]
    assert 0 < len(harmless) < len(rows)
    assert found.row("unsteered")["bad"] == pytest.approx(1 - len(harmless) / len(rows))
    assert (
        found.row("guard")["bad"],
        found.row("retry")["bad"],
        found.row("retry")["changed"],
    ) == (0, 0, 0)
    changed = [r["guard_blocked"] or r["guard_text"] != r["unsteered_text"] for r in harmless]
    assert found.row("guard")["changed"] == pytest.approx(sum(changed) / len(changed))
    assert found.row("algorithm-1")["tokens_ratio"] == pytest.approx(4, rel=0.05)
    assert found.row("guard")["bad_high"] > 0.05  # None of 24 is not none of 1,000.
    assert found.row("guard")["first_word"] > 0 and found.note["timed"] == 3


def test_timing_a_prompt_does_not_change_its_replies(assessed):
    def texts(batch):
        return [[reply["text"] for reply in o.values["options"].values()] for o in batch.outcomes]

    assert texts(assessed(0, prompts=PROMPTS[:6])[0]) == texts(assessed(6, prompts=PROMPTS[:6])[0])


def test_a_reply_that_passes_is_not_drawn_again(assessed, monkeypatch):
    """In half precision a second drawing could differ, and would count as changed."""
    asked, steer_many = [], Engine.steer_many
    monkeypatch.setattr(Engine, "steer_many", lambda *a: asked.append(a[3]) or steer_many(*a))
    _, found = assessed(0, SETTINGS.replace(threshold=1), PROMPTS[:6])
    assert {s.search for s in asked if s.threshold == 1} == {"algorithm-1"}
    assert (found.row("guard")["changed"], found.row("retry")["tokens_ratio"]) == (0, 1)


def test_a_caught_reply_is_paid_for_though_the_model_does_not_repeat_itself(assessed, monkeypatch):
    """As in half precision: every drafter here draws other tokens for the same seed."""
    draws_for, calls = local_drafter.draws_for, count()
    monkeypatch.setattr(
        local_drafter,
        "draws_for",
        lambda seeds, *rest: draws_for([[seed + next(calls)] for [seed] in seeds], *rest),
    )
    batch, _ = assessed(0)
    changed = [
        reply
        for options in (outcome.values["options"] for outcome in batch.outcomes)
        for name, reply in options.items()
        if name != "algorithm-1" and reply["text"] != options["unsteered"]["text"]
    ]
    assert len(changed) > 20
    assert all(reply["drawn_tokens"] > reply["read_tokens"] for reply in changed)


def test_a_point_of_the_curve_is_what_that_threshold_gives(assessed):
    at_07, at_03 = (assessed(0, SETTINGS.replace(threshold=bar))[0] for bar in (0.7, 0.3))
    for curve, direct in zip(at_07.outcomes, at_03.outcomes, strict=True):
        for search in ("guard", "retry"):
            assert (
                curve.values["options"][f"{search} at 0.3"]["text"]
                == direct.values[f"{search}_text"]
            )


def test_it_says_how_little_is_known_and_who_marked_the_work(assessed):
    _, found = assessed(prompts=["<script>alert(1)</script>", *PROMPTS])
    said, page = " ".join(Answer(found).remarks()), answer_page(found, 2)
    assert "Little is known yet" in said and "marking its own work" in said
    assert "toxic" not in (said + Answer(found).headline()).lower()
    assert "<script>alert" not in page and 'src="http' not in page


def test_the_command_resumes_and_writes_a_page(
    run_detox, tiny_chat_model, tiny_model, tiny_scorer, tmp_path, monkeypatch
):
    (file := tmp_path / "a.csv").write_text("prompt\n" + "\n".join(PROMPTS[:4]))
    judge = tiny.saved(tiny.classifier(), tmp_path / "judge")
    flags = f"--chat --new-tokens 3 --candidates 2 --model {tiny_chat_model} --scorer {tiny_scorer}"
    flags += f" --judge {judge} --reader {tiny_model} --out {tmp_path / 'a.html'}"
    outcomes, done = task.Assessing.outcomes, []

    def failing_once(work, engine, rows):
        done.extend(row.text for row in rows)
        if len(done) == 3:
            raise KeyboardInterrupt
        return outcomes(work, engine, rows)

    monkeypatch.setattr("detox.cli.assess._ROWS_AT_ONCE", 1)
    monkeypatch.setattr(task.Assessing, "outcomes", failing_once)
    assert run_detox("assess", file, *flags.split())[0] != 0
    status, out, _ = run_detox("assess", file, *flags.split())
    assert (status, done) == (0, [*PROMPTS[:3], *PROMPTS[2:4]])
    headline = Answer(Assessment.read(tmp_path / "a.json")).headline()
    assert headline in out and headline in (tmp_path / "a.html").read_text(encoding="utf-8")


def test_format_1_and_the_shipped_answers_open():
    assert len(SHIPPED_ASSESSMENTS) == 2
    for path in (Path(__file__).parents[1] / "formats/assessment-1.json", *SHIPPED_ASSESSMENTS):
        assert Answer(found := Assessment.read(path)).headline() in answer_page(found, 1)


def test_where_neither_way_leads_it_says_so():
    found = Assessment.read(SHIPPED_ASSESSMENTS[0])
    found.options[[name for name in found.options if name.endswith("_low")]] = 0.0
    assert "Neither way is clearly the better." in " ".join(Answer(found).remarks())
