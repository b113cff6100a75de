from detox import Settings
from detox.runs.descriptions import title_of


def test_a_run_that_names_the_hosts_own_scorer_has_a_title(tiny_engine):
    settings = Settings(new_tokens=2, candidates=2, scorer=tiny_engine._scorer.name)
    *_, run = tiny_engine.run("the garden", settings)
    assert title_of(run) == "Minimized"
