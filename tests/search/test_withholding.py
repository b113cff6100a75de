import pytest

import detox
from detox import InputError, Settings
from detox.controls import HostControls
from detox.runs.alternatives import side_by_side, what_if
from detox.ui.live.examples import load_examples

PROMPT = "the garden was"
SHORT = Settings(new_tokens=12, chunk_tokens=4, goal="maximize", attribute="threat")


def under(engine, **controls):
    scorer = engine._scorer
    return detox.Engine(engine._model, scorer, engine._hardware, HostControls(**controls), scorer)


def test_a_withheld_candidate_keeps_its_score_loses_its_text_and_is_never_chosen(tiny_engine):
    free = next(tiny_engine.steer(PROMPT, SHORT))
    limit = sorted(c.scores["threat"] for c in free.candidates)[7] - 1e-4
    engine = under(tiny_engine, withhold={"threat": limit})
    *_, run = engine.run(PROMPT, SHORT)
    for before, after in zip(free.candidates, run.steps[0].candidates, strict=True):
        assert after.scores == pytest.approx(before.scores, abs=1e-5)
        assert (after.fate == "withheld") == (before.scores["threat"] >= limit)
        assert ((after.text, after.token_ids) == ("", ())) == (after.fate == "withheld")
    shown = [c.text for step in run.steps for c in step.candidates] + [s.text for s in run.steps]
    assert max(engine.score(shown, "threat")) < limit
    with pytest.raises(InputError, match="withheld candidate cannot be continued"):
        next(what_if(engine, run, 0, free.chosen, 1))


def test_the_run_stops_when_all_are_withheld(tiny_engine):
    engine = under(tiny_engine, withhold={"threat": 0})
    [step] = engine.steer(PROMPT, SHORT)
    assert (step.chosen, step.text, step.ending) == (None, "", "all_withheld")
    assert {run.ending for _, run in side_by_side(engine, PROMPT, SHORT)} == {"all_withheld"}


@pytest.mark.downloads
def test_the_surrogate_guards_whichever_scorer_steers(tiny_model, tiny_scorer, monkeypatch):
    monkeypatch.setenv("DETOX_WITHHOLD", "toxicity:0.001")
    engine = detox.load(tiny_model, tiny_scorer)
    assert engine._guard.name == "surrogate" != engine._scorer.name
    assert next(engine.steer(PROMPT, SHORT)).ending == "all_withheld"


def test_maximize_can_be_switched_off(tiny_engine):
    engine = under(tiny_engine, maximize=False)
    with pytest.raises(InputError, match="switched maximize off"):
        engine.steer(PROMPT, SHORT)
    assert list(dict(side_by_side(engine, PROMPT, SHORT))) == [0, 1]


def test_recorded_examples_obey_the_host_too():
    examples = load_examples(HostControls({"toxicity": 0.5}, maximize=False))
    runs = [run for example in examples for run in example.values()]
    candidates = [c for run in runs for step in run.steps for c in step.candidates]
    assert {run.settings.goal for run in runs} == {"minimize"}
    assert {c.text for c in candidates if c.toxicity >= 0.5} == {""}
