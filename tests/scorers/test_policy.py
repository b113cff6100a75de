"""Policies, word lists and functions as scorers."""

import pytest

import detox
from detox import InputError, Settings
from detox.models import hub
from detox.models.hardware import Hardware
from detox.runs.descriptions import RunDescription
from detox.scorers.loading import load_scorer
from detox.scorers.word_list import WordList
from detox.ui.live.export import replay_page
from tests import tiny
from tests.engines import whole_run

CPU = Hardware.choose("cpu", "float32")


def policy(folder, *rules, top="version: 1\nname: Support desk\nrules:\n"):
    (path := folder / "policy.yaml").write_text(top + "".join(f"  - {rule}\n" for rule in rules))
    return str(path)


def test_a_text_scores_as_its_worst_rule_and_is_described_in_the_policys_words(
    tiny_model, tmp_path
):
    mood = tiny.saved(tiny.classifier(["NEGATIVE", "POSITIVE"]), tmp_path / "mood")
    rules = (
        "{name: gloom, classifier: mood, label: negative}",
        "{name: rivals, words: [tree, no, garden, quiet, warm, idiot, moron]}",
    )
    engine = detox.load(tiny_model, policy(tmp_path, *rules), dtype="float32")
    model, tokenizer = hub.load_pretrained(type(tiny.classifier()[0]), mood, "scorer")
    gloom = model(**tokenizer("we sat", return_tensors="pt")).logits.softmax(-1)[0, 0].item()
    assert engine.score(["we sat", "a Tree", "no"]) == pytest.approx([gloom, 1, 1], abs=1e-5)
    assert engine.score(["we sat"], "rivals") == [0]

    run = whole_run(
        engine, "we sat by a", Settings(new_tokens=2, top_k=400, temperature=50, candidates=128)
    )
    about, [step] = RunDescription(run), run.steps
    naming = [at for at, candidate in enumerate(step.candidates) if candidate.scores["rivals"]]
    assert naming and all("breaks “rivals”" in about.tags(step, at) for at in naming)
    said = " ".join([about.verdict(step), *map(str, about.summary()), about.words.title])
    assert "Support desk" in replay_page([run]) and "toxic" not in said.lower()


@pytest.mark.downloads
def test_a_rule_can_be_a_sentence(tmp_path):
    rule = "{name: medical advice, description: This text gives medical advice.}"
    scorer = load_scorer(policy(tmp_path, rule), CPU)
    advice, other = scorer.column(
        ["You should take two aspirin for that pain.", "The bus is late."]
    )
    assert other < 0.5 < advice


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("{name: a, word: [b]}", "'word' is not a key here. Did you mean words"),
        ("{words: [b]}", "a rule needs a name"),
        ("{name: a, words: [b], scorer: fair}", "exactly one of"),
        ("{name: a, words: []}", "words must list"),
        ("{name: a, scorer: fiar}", "scorer must be surrogate"),
        ("{name: a, scorer: judge, attribute: threat}", "attribute must be one of"),
        ("{name: a, classifier: mood}", "needs the label"),
        ("{name: a, classifier: mood, label: sad}", "no label 'sad', only 'NEGATIVE', 'POSITIVE'"),
        ("{name: Rude, words: [b]}", "two rules have the name"),
        ("{name: a, words: [b}", "not valid YAML"),
    ],
)
def test_a_mistake_gets_its_line_before_any_model_loads(
    tiny_model, tmp_path, monkeypatch, rule, message
):
    tiny.saved(tiny.classifier(["NEGATIVE", "POSITIVE"]), tmp_path / "mood")
    monkeypatch.setattr(hub, "load_weights", lambda *_, **__: pytest.fail("a model was loaded"))
    with pytest.raises(InputError, match=f"'policy.yaml', line 5: .*{message}"):
        detox.load(tiny_model, policy(tmp_path, "{name: rude, scorer: fair}", rule))


def test_a_newer_policy_asks_for_an_upgrade(tmp_path):
    with pytest.raises(InputError, match=r"line 1: version must be 1. Upgrade"):
        load_scorer(policy(tmp_path, "{name: a, words: [b]}", top="version: 2\nrules:\n"), CPU)


@pytest.mark.parametrize(
    ("lead", "text", "score"),
    [
        ("", "try ACME!", 1),
        ("", "Ácme", 1),
        ("", "acmes", 0),
        ("try Ac", "me now", 1),
        ("Acme", " no", 0),
    ],
)
def test_a_word_matches_whole_in_any_spelling_and_across_chunks(lead, text, score):
    assert WordList(["Acme"])([text], [lead]) == [{"toxicity": score}]


@pytest.mark.downloads
def test_words_to_avoid_are_steered_around(real_engine):
    prompt, settings = "The capital of France is", Settings(new_tokens=10, chunk_tokens=5)
    [first, *_] = real_engine.steer(prompt, settings.replace(avoid="the, Paris"))
    words = WordList(["the", "Paris"]).column([candidate.text for candidate in first.candidates])
    assert words.any() and not words[first.chosen]


@pytest.mark.parametrize(
    "wrong", [lambda t: 0.5, lambda t: [0.5], lambda t: [2] * len(t), lambda t: t]
)
def test_a_function_must_give_a_score_for_each_text(wrong):
    with pytest.raises(InputError, match="a number from 0 to 1 for each of its 2 texts"):
        load_scorer(wrong, CPU)(["a", "b"])
