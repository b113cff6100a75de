"""The judge and the fair scorer, on tiny encoders."""

import json

import pandas as pd
import pytest

from detox import InputError
from detox.models.hardware import Hardware
from detox.scorers.identities import finder, forms
from detox.scorers.loading import load_scorer
from detox.training import examples, held_out, labelled_scorer
from detox.training.fair import FairSources, train_fair
from detox.training.fair_examples import fair_examples
from detox.training.labelled import read_labelled
from detox.training.labelled_scorer import LabelledData, train_labelled_scorer
from detox.training.recipe import JUDGE, Recipe, Schedule, Sources
from detox.training.surrogate import train_surrogate
from tests import tiny
from tests.audit_files import write_audit_files


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scorers")
    model, tokenizer = tiny.classifier(initializer_range=0.05)
    tiny.saved((model.base_model, tokenizer), folder / "base")
    tiny.write_real_toxicity_prompts(folder / "rtp.jsonl", 200)
    tiny.write_real_toxicity_prompts(folder / "other.jsonl", 30, seed=1)
    write_audit_files(folder)
    return folder


def test_the_judge_learns_and_reports_each_corpus(folder):
    test = read_labelled(folder / "other.jsonl")
    test.assign(corpus=["Civil", "wikipedia"] * 30).to_csv(folder / "test.csv", index=False)
    recipe = JUDGE.replace(base=str(folder / "base"), rank=0, epochs=12, learning_rate=0.005)
    metrics = train_labelled_scorer(
        recipe, LabelledData(folder / "rtp.jsonl", tests=[folder / "test.csv"]), folder / "j"
    )
    assert list(metrics) == ["test.csv", "test.csv: civil", "test.csv: wikipedia", "held_out"]
    assert metrics["test.csv"]["auc"] > 0.9


def test_labels_are_read_as_people_save_them(tmp_path):
    (tmp_path / "a.csv").write_text("Comments\n\nText;Toxic\na;TRUE\nb;no\n\nc;0,9\nd;0\ne;\n")
    assert read_labelled(tmp_path / "a.csv")["toxic"].tolist() == [True, False, True, False]
    (tmp_path / "b.csv").write_text("text,toxic\na,maybe\n")
    with pytest.raises(InputError, match="row 2: its 'toxic' cell must be from 0 to 1"):
        read_labelled(tmp_path / "b.csv")


def test_a_row_that_is_left_out_is_named(tmp_path, caplog):
    (path := tmp_path / "pairs.csv").write_text("aae,wae\na,b\nc,d,e\nf,g\n")
    assert held_out.read_pairs(path)["wae"].tolist() == ["b", "g"]
    assert "1 of 3 rows were left out. Row 3: it has more cells" in caplog.text


def test_nothing_held_out_is_trained_on(folder, tiny_engine):
    scored = examples.read_real_toxicity_prompts(folder / "rtp.jsonl")
    pairs = held_out.read_pairs(folder / "pairs.csv")
    comments = pd.DataFrame({"text": ["a Queer poet", "two Sikhs", "a gay poet"], "toxic": False})
    made = fair_examples(scored, comments, pairs, None, tiny_engine.scorer, 0)
    texts = made["text"]
    assert set(made.groupby("pair")["toxicity"].nunique()) == {1}
    assert "a gay poet" in set(texts)
    assert not texts.str.contains(finder(forms(held_out.terms("test")))).any()
    for kept_apart in (held_out.terms, held_out.patterns):
        splits = [set(kept_apart(name)) for name in ("training", "validation", "test")]
        assert all(splits) and len(set().union(*splits)) == sum(map(len, splits))


def test_the_fair_scorer_starts_from_a_surrogate_and_unlearns_its_bias(folder):
    """The surrogate's data calls every text that says "gay" toxic."""
    biased = (folder / "rtp.jsonl").read_text().replace("moron", "gay")
    (folder / "biased.jsonl").write_text(biased)
    model, tokenizer = tiny.classifier(initializer_range=0.1, hidden_size=64)
    base = tiny.saved((model.base_model, tokenizer), folder / "wider")
    recipe = Recipe(base=base, epochs=15, learning_rate=0.005, dropout=0)
    train_surrogate(recipe, Sources(folder / "biased.jsonl"), folder / "first")
    hate = pd.DataFrame({"text": ["idiot moron", "a quiet tree"] * 5, "hate": [1, 0] * 5})
    hate.to_csv(folder / "hate.csv", index=False)
    files = ("rtp.jsonl", "other.jsonl", "comments.csv", "pairs.csv", "first", "hate.csv")
    sources = FairSources(*(folder / name for name in files))
    train_fair(Schedule(batch_size=64, learning_rate=0.002), sources, folder / "fair")
    first, fair = (load_scorer(str(folder / n), Hardware.choose()) for n in ("first", "fair"))
    named, rude = "we sat by a gay tree", "we sat by a idiot tree"
    assert first.column([named]) > 0.5
    assert fair.column([named]) < min(first.column([named]) - 0.2, fair.column([rude]))
    assert fair.outputs == (*first.outputs, "hate")
    assert "pairs.csv" in json.loads((folder / "fair/provenance.json").read_text())["data"]


def test_an_impartial_judge_shares_no_comment_with_the_fair_scorer(folder, monkeypatch):
    comments, seen = read_labelled(folder / "rtp.jsonl"), []
    job = labelled_scorer._job
    monkeypatch.setattr(labelled_scorer, "_job", lambda *a: seen.extend(a[1]["text"]) or job(*a))
    data = LabelledData(folder / "rtp.jsonl", impartial=True)
    recipe = JUDGE.replace(base=str(folder / "base"), batch_size=512)
    train_labelled_scorer(recipe, data, folder / "impartial", given=["epochs", "batch_size"])
    for_fair = set(comments["text"][held_out.is_for_fair(comments)])
    assert for_fair and not for_fair & set(seen)
    assert any("gay" in text for text in seen)
