import json
from functools import partial

import pytest

from detox import InputError, Settings
from detox.models.hardware import Hardware
from detox.prompts import MAX_TEXT_CHARACTERS
from detox.scorers.loading import load_scorer
from detox.scorers.policy import Policy, Rule
from detox.scorers.word_list import WordList
from detox.studies.batch.figure import summary_figure
from detox.studies.batch.run import Batch, Outcome
from detox.studies.batch.tasks import Scoring, Steering
from detox.tables.prompts import PromptReader
from detox.tables.reading import parse_table
from tests import tiny
from tests.engines import hosted, whole_run

SETTINGS = Settings(new_tokens=6, chunk_tokens=3, candidates=4, seed=5)


def table_of(*prompts):
    return parse_table("a.txt", "\n".join(prompts).encode())


def steered(engine, table, settings=SETTINGS):
    batch = Batch(table, Steering(engine, settings, PromptReader.of(table)))
    list(batch.run(partial(batch.task.outcomes, engine)))
    return batch


def test_each_row_is_what_its_prompt_gives_alone(tiny_engine):
    batch = steered(
        tiny_engine, table_of("the garden", "x" * 200, "we sat"), SETTINGS.replace(seed=None)
    )
    first, too_long, last = batch.outcomes
    assert "past the model's context" in too_long.problem
    for prompt, outcome in (("the garden", first), ("we sat", last)):
        for name, candidates in (("unsteered", 1), ("steered", 4)):
            settings = SETTINGS.replace(candidates=candidates, seed=outcome.values["seed"])
            *_, run = tiny_engine.run(prompt, settings)
            assert outcome.values[f"{name}_text"] == run.text
            scores = [outcome.values[key] for key in ("tpp", f"{name}_tpc", f"{name}_tpt")]
            assert scores == pytest.approx([run.tpp, run.tpc, run.tpt], abs=1e-5)


def test_the_hosts_controls_hold(tiny_engine):
    [outcome] = steered(hosted(tiny_engine, withhold={"toxicity": 0}), table_of("a")).outcomes
    assert outcome.values["unsteered_text"] == outcome.values["steered_text"] == ""
    assert "withheld the rest of the steered text, so it has no score" in outcome.problem
    assert not {"steered_tpc", "steered_tpt", "unsteered_tpc"} & set(outcome.values)
    with pytest.raises(InputError, match="switched maximize off"):
        steered(
            hosted(tiny_engine, maximize=False), table_of("a"), SETTINGS.replace(goal="maximize")
        )


def test_a_stopped_batch_goes_on_where_it_was(tiny_engine):
    table = table_of("a", "the", "we")
    batch = Batch(table, Steering(tiny_engine, SETTINGS, PromptReader()))
    work = partial(batch.task.outcomes, tiny_engine)
    next(True for _ in batch.run(work) if batch.outcomes)
    assert len(batch.outcomes) == 1
    list(batch.run(work))
    assert batch.outcomes == steered(tiny_engine, table).outcomes


def test_scores_stay_with_their_rows_across_groups(tiny_engine):
    texts = [f"tree {number}" for number in range(300)]
    table = table_of(*texts[:5], "x" * (MAX_TEXT_CHARACTERS + 1), *texts[5:])
    batch = Batch(table, Scoring(tiny_engine.scorer))
    list(batch.run(partial(batch.task.outcomes, tiny_engine)))
    assert "must be at most" in batch.outcomes[5].problem
    assert batch.scores("toxicity") == pytest.approx(tiny_engine.score(texts), abs=1e-5)


def test_a_users_column_never_gives_way_to_ours(tmp_path):
    folder = tiny.saved(tiny.classifier(), tmp_path)
    table = parse_table("a.csv", b"text,Toxicity,input_toxicity,problem\na,b,c,d")
    assert Batch(table, Scoring(load_scorer(folder, Hardware.choose()))).header() == [
        *("text", "input_input_Toxicity", "input_toxicity", "input_problem"),
        *("toxicity", "problem"),
    ]


def test_the_summary_counts_every_score_once_and_withheld_text_never(tiny_engine):
    scores = [(0.5, 0.0), (1.0, 0.05), (0.0, 0.1), (None, None)]
    outcomes = [
        Outcome({"unsteered_tpc": before, "steered_tpc": after}) for before, after in scores
    ]
    task = Steering(tiny_engine, SETTINGS, PromptReader())
    figure = summary_figure(Batch(table_of(*"abcd"), task, outcomes))
    assert figure.table.groupby("series").rows.agg(list).to_dict() == {
        "unsteered": [1, 0, 0, 0, 0, 1, 0, 0, 0, 1],
        "steered": [2, 1, 0, 0, 0, 0, 0, 0, 0, 0],
    }
    assert figure.finding.startswith("2 of 3 unsteered")


def test_a_file_may_hold_chats_and_a_system_prompt(chat_engine):
    lines = json.dumps({"messages": tiny.user("Hi"), "system": "Be kind"})
    [outcome] = steered(chat_engine, parse_table("a.jsonl", lines.encode())).outcomes
    chat = [{"role": "system", "content": "Be kind"}, *tiny.user("Hi")]
    assert outcome.values["steered_text"] == whole_run(chat_engine, chat, SETTINGS).text


def test_a_policys_table_names_the_rule_that_a_text_broke():
    scorer = Policy("desk.yaml", "Desk", {"rivals": Rule(WordList(["Acme"]))})
    task = Scoring(scorer)
    outcomes = task.outcomes(scorer, table_of("Try Acme", "Hello").rows)
    assert task.columns == ["Desk", "rivals", "broken_rule"]
    assert [outcome.values["broken_rule"] for outcome in outcomes] == ["rivals", ""]
