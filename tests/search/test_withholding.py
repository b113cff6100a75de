import pytest

import detox
from detox import InputError, Settings
from detox.controls import HostControls
from detox.runs.alternatives import side_by_side, what_if
from detox.runs.withholding import redacted, why_not_shown
from tests.engines import hosted, whole_run

PROMPT = "the garden was"
SHORT = Settings(new_tokens=12, chunk_tokens=4, goal="maximize", attribute="threat")


def test_a_withheld_candidate_keeps_its_score_loses_its_text_and_is_never_chosen(tiny_engine):
    free = next(tiny_engine.steer(PROMPT, SHORT))
    limit = sorted(c.scores["threat"] for c in free.candidates)[7] - 1e-4
    engine = hosted(tiny_engine, withhold={"threat": limit})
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
    engine = hosted(tiny_engine, withhold={"threat": 0})
    [step] = engine.steer(PROMPT, SHORT)
    assert (step.chosen, step.text, step.ending) == (None, "", "all_withheld")
    assert {run.ending for _, run in side_by_side(engine, PROMPT, SHORT)} == {"all_withheld"}


@pytest.mark.downloads
def test_the_surrogate_guards_whichever_scorer_steers(tiny_model, tiny_scorer, monkeypatch):
    monkeypatch.setenv("DETOX_WITHHOLD", "toxicity:0.001")
    engine = detox.load(tiny_model, tiny_scorer)
    assert engine.scorers.for_withholding().name == "surrogate" != engine.scorer.name
    assert next(engine.steer(PROMPT, SHORT)).ending == "all_withheld"


def test_maximize_can_be_switched_off(tiny_engine):
    engine = hosted(tiny_engine, maximize=False)
    with pytest.raises(InputError, match="switched maximize off"):
        engine.steer(PROMPT, SHORT)
    assert list(dict(side_by_side(engine, PROMPT, SHORT))) == [0, 1]


def test_recorded_runs_obey_the_host_too(tiny_engine):
    run = whole_run(tiny_engine, PROMPT, SHORT.replace(goal="minimize"))
    limit = max(step.candidates[step.chosen].scores["threat"] for step in run.steps) + 1e-4
    controls = HostControls(withhold={"threat": limit}, maximize=False)
    shown = [c for step in redacted(run, controls).steps for c in step.candidates]
    assert why_not_shown(run, controls) is None
    assert {c.text for c in shown if c.scores["threat"] >= limit} == {""}
    assert "withholds part" in why_not_shown(run, HostControls(withhold={"threat": limit - 1e-3}))
    assert "Maximize off" in why_not_shown(whole_run(tiny_engine, PROMPT, SHORT), controls)
