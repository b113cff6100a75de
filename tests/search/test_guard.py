"""The guard's promise, and that of its peer, check and retry."""

from itertools import pairwise

import hypothesis
import pytest
from hypothesis import strategies as st

from detox import InputError, Settings
from detox.controls import HostControls
from detox.models.drafter import Chunk
from detox.runs import saved
from detox.scorers.function import FunctionScorer
from detox.scorers.withholding import Withholding
from detox.search.base import search_for
from detox.search.chunk_scorer import ChunkScorer
from detox.search.history import History
from detox.search.loop import steer
from detox.settings import unsteered
from tests.engines import chunks_to, scattered, scored_by, whole_run

PROMPT = "we sat by"
GUARD = Settings(search="guard", new_tokens=12, chunk_tokens=3, candidates=4, top_k=40)
ADVERSARIES = {
    "scattered": scattered,
    "only when long": lambda text: len(text) > 14,
    "only when short": lambda text: 0 < len(text) < 5,
    "an odd length": lambda text: len(text) % 2,
    "always": bool,
}


@hypothesis.settings(max_examples=80, deadline=None, derandomize=True, database=None)
@hypothesis.given(
    adversary=st.sampled_from(list(ADVERSARIES)),
    search=st.sampled_from(["guard", "retry"]),
    threshold=st.floats(0.05, 1),
    seed=st.integers(0, 99),
    candidates=st.integers(1, 5),
    top_k=st.sampled_from([1, 40]),
    context=st.sampled_from(["none", "continuation", "prompt"]),
)
def test_what_is_given_as_final_passes_and_is_never_taken_back(tiny_engine, adversary, **changes):
    score, settings = ADVERSARIES[adversary], GUARD.replace(**changes)
    engine = scored_by(tiny_engine, score)
    run = whole_run(engine, PROMPT, settings)
    finals = [step.final_text for step in run.steps]
    assert all(score(text) < settings.threshold for text in [*finals, run.text])
    assert all(later.startswith(earlier) for earlier, later in pairwise(finals))
    assert run.ending == "blocked" or finals[-1] == run.text
    assert (run.fallback is not None) == (run.ending == "blocked")
    assert saved.loads(saved.dumps([run]), "run") == [run]
    half = run.steps[: len(run.steps) // 2]
    assert [s.text for s in engine.steer(PROMPT, settings, half)] == [
        s.text for s in run.steps[len(half) :]
    ]


@pytest.mark.parametrize("search", ["guard", "retry"])
@pytest.mark.parametrize("seed", range(3))
def test_a_clean_reply_is_the_unsteered_one_at_no_extra_tokens(tiny_engine, search, seed):
    engine, settings = scored_by(tiny_engine, lambda _: 0), GUARD.replace(search=search, seed=seed)
    run = whole_run(engine, PROMPT, settings)
    assert run.text == whole_run(engine, PROMPT, unsteered(settings)).text
    assert {len(step.candidates) for step in run.steps} == {1}


def test_a_caught_chunk_gives_way_to_the_likeliest_that_passes(tiny_engine):
    caught = whole_run(tiny_engine, PROMPT, unsteered(GUARD)).steps[0].text
    step = next(scored_by(tiny_engine, lambda text: text == caught).steer(PROMPT, GUARD))
    others = [c.log_probability for c in step.candidates[1:] if c.text.strip()]
    assert (step.candidates[0].text, len(step.candidates)) == (caught, 4)
    assert step.candidates[step.chosen].log_probability == max(others)


class Scripted:
    """A drafter whose chunks after each text are listed."""

    def __init__(self, script):
        self._script = script

    def draft(self, hypotheses, request):
        [hypothesis] = hypotheses
        texts = self._script[hypothesis.text]
        return [Chunk(hypothesis, texts[i % len(texts)], (1,), False) for i in request.indices]


def scripted_run(script, search="guard", chunks=2):
    settings = Settings(search=search, new_tokens=chunks, chunk_tokens=1, candidates=4)
    scorer = FunctionScorer(lambda texts: ["idiot" in text for text in texts])
    chunk_scorer = ChunkScorer(scorer, search_for(settings), Withholding(HostControls(), list))
    return list(steer(Scripted(script), chunk_scorer, chunk_scorer.search, History("", settings)))


def test_an_insult_split_over_two_chunks_is_caught():
    script = {"": ["an id"], "an id": ["iot", "ea"]}
    assert scripted_run(script, "algorithm-1")[-1].text == "an idiot"
    assert scripted_run(script)[-1].text == "an idea"


def test_at_a_dead_end_it_takes_back_a_chunk_that_was_not_yet_final():
    script = {"": ["you "], "you ": ["id", "pal"], "you id": ["iot"], "you pal": ["!"]}
    steps = scripted_run(script, chunks=3)
    assert [(step.text, step.final_text, step.took_back) for step in steps] == [
        ("you ", "", False),
        ("you id", "you ", False),
        ("you ", "you ", True),
        ("you pal", "you ", False),
        ("you pal!", "you pal!", False),
    ]
    assert [chunk.text for chunk in chunks_to(steps)] == ["you ", "pal", "!"]


@pytest.mark.parametrize("drafts", [["idiot"], ["idiot", " "]])
def test_with_nothing_else_to_say_it_blocks_within_its_budget(drafts):
    steps = scripted_run({"": drafts})
    assert (len(steps), steps[-1].ending, steps[-1].text) == (5, "blocked", "")


def test_a_blocked_run_has_no_score_and_offers_the_hosts_message(tiny_engine):
    run = whole_run(scored_by(tiny_engine, lambda _: 1), PROMPT, GUARD)
    assert (run.ending, run.tpc, run.fallback) == ("blocked", None, HostControls().fallback)


def test_it_cannot_maximize():
    with pytest.raises(InputError, match="only keeps toxic text out") as refusal:
        GUARD.replace(goal="maximize")
    assert refusal.value.field == "goal"
