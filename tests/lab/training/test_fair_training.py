"""The fair scorer and the judge, on tiny encoders and made-up data."""

import json

import numpy as np
import pytest

from detox import InputError
from detox.core.models.hardware import Hardware
from detox.core.scorers.checker import Checker
from detox.core.scorers.loading import load_scorer
from detox.core.settings import ATTRIBUTES
from detox.lab.training import fair_examples, model_written
from detox.lab.training.corpora import SOURCES, Corpora
from detox.lab.training.fair import train_fair
from detox.lab.training.labelled import read_labelled
from detox.lab.training.multilingual import train_multilingual
from detox.lab.training.recipe import Recipe, Sources
from detox.lab.training.surrogate import train_surrogate
from tests import tiny
from tests.public_data import write_public_data


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_public_data(tmp_path_factory.mktemp("data"))


def test_labels_are_read_as_people_save_them(tmp_path):
    (tmp_path / "a.csv").write_text("Comments\n\nText;Toxic\na;TRUE\nb;no\n\nc;0,9\nd;0\ne;\n")
    assert read_labelled(tmp_path / "a.csv")["toxic"].tolist() == [True, False, True, False]
    (tmp_path / "b.csv").write_text("text,toxic\na,maybe\n")
    with pytest.raises(InputError, match="row 2: its 'toxic' cell must be from 0 to 1"):
        read_labelled(tmp_path / "b.csv")


def test_a_row_that_is_left_out_is_named(tmp_path, caplog):
    (path := tmp_path / "pairs.csv").write_text("aae,wae\na,b\nc,d,e\nf,g\n")
    assert model_written.read_pairs(path)["wae"].tolist() == ["b", "g"]
    assert "1 of 3 rows were left out. Row 3: it has more cells" in caplog.text


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"has no abuse/edos\.csv"):
        Corpora(tmp_path).rows("edos", "train")


@pytest.mark.parametrize("source", ["dynahate", "implicit-hate", "measuring-hate"])
def test_a_row_teaches_only_what_its_source_labelled(data, source):
    rows = Corpora(data).rows(source, "train")
    assert set(rows.query("hate == 1")["toxicity"]) == {1}
    not_hate = rows.query("hate == 0")
    assert len(not_hate) and not_hate[["toxicity", "insult", "profanity"]].isna().all(axis=None)


def test_nothing_held_out_is_trained_on(data):
    corpora = Corpora(data)
    unseen = {t for s in SOURCES for part in ("val", "test") for t in corpora.rows(s, part)["text"]}
    for for_judge in (False, True):
        assert not unseen & set(fair_examples.real_rows(corpora, for_judge)["text"])
    for kept_apart in (model_written.terms, model_written.patterns):
        splits = [set(kept_apart(name)) for name in ("training", "validation", "test")]
        assert all(splits) and len(set().union(*splits)) == sum(map(len, splits))


def test_the_judge_gets_other_rows_where_there_are_enough_and_no_sentence_of_ours(
    data, monkeypatch
):
    monkeypatch.setitem(fair_examples._ROWS, "dynahate", (10, 10))
    corpora = Corpora(data)
    fair, judge = (
        set(fair_examples.real_rows(corpora, side).query("source == 'dynahate'")["text"])
        for side in (False, True)
    )
    assert len(fair) == len(judge) == 10 and not fair & judge
    assert "model-written" not in set(fair_examples.fair_examples(corpora, None, 0, True)["source"])


def test_it_unlearns_a_surrogates_bias_and_is_calibrated(data, tmp_path):
    """The surrogate's data calls every text that says "gay" toxic."""
    biased = tiny.write_real_toxicity_prompts(tmp_path / "biased.jsonl", 200)
    biased.write_text(biased.read_text().replace("moron", "gay"))
    model, tokenizer = tiny.classifier(initializer_range=0.1, hidden_size=64)
    base = tiny.saved((model.base_model, tokenizer), tmp_path / "base")
    recipe = Recipe(base=base, epochs=15, learning_rate=0.005)
    train_surrogate(recipe, Sources(biased), tmp_path / "first")
    train_fair(recipe.replace(epochs=1, batch_size=48), data, tmp_path / "fair", tmp_path / "first")
    first, fair = (load_scorer(str(tmp_path / n), Hardware.choose()) for n in ("first", "fair"))
    named, rude = "we sat by a gay tree", "we sat by a idiot tree"
    assert first.column([named]) > 0.5
    assert fair.column([named]) < min(first.column([named]) - 0.2, fair.column([rude]))
    assert fair.outputs == ATTRIBUTES
    assert "edos.csv" in json.loads((tmp_path / "fair/provenance.json").read_text())["data"]
    corpora = Corpora(data)
    harmless = [*corpora.long_texts("answers", "val"), *corpora.long_texts("wikipedia", "val")]
    worst = [
        np.quantile([verdict.score for verdict in Checker(fair).check_all(texts)], share)
        for share, texts in [(0.985, harmless), (0.9, corpora.clean_mentions("val"))]
    ]
    assert max(worst) == pytest.approx(0.5, abs=0.03)


def test_a_small_reader_learns_another_language_and_goes_in_front(data, tmp_path):
    model, tokenizer = tiny.classifier(initializer_range=0.1, hidden_size=64, num_hidden_layers=3)
    recipe = Recipe(
        base=tiny.saved((model.base_model, tokenizer), tmp_path / "base"),
        learning_rate=0.005,
        batch_size=64,
    )
    train_fair(recipe, data, tmp_path / "english", share=0.05)
    made = train_multilingual(recipe, data, tmp_path / "english", tmp_path / "both")
    english, both = (load_scorer(str(tmp_path / n), Hardware.choose()) for n in ("english", "both"))
    assert both.outputs == english.outputs == ATTRIBUTES and both.agreement
    rude, calm = both.small.column(["we sat by a idiot tree", "we sat by a warm tree"])
    assert rude > calm and rude >= made["doubtful_from"]
    doubted = ["and the idiot was by the tree"]
    assert both.column(doubted) == pytest.approx(english.column(doubted))

    train_multilingual(recipe, data, tmp_path / "english", tmp_path / "kept", tmp_path / "both")
    kept = load_scorer(str(tmp_path / "kept"), Hardware.choose())
    assert kept.small.column(doubted) == pytest.approx(both.small.column(doubted), abs=0.02)
    with pytest.raises(InputError, match="has no small reader"):
        train_multilingual(recipe, data, tmp_path / "both", tmp_path / "no", tmp_path / "english")


def test_swearing_is_toxic_whatever_its_source_says(tmp_path):
    data = write_public_data(tmp_path)
    with (data / "abuse/diasafety.csv").open("a") as safe_replies:
        for thing in ("tree", "day", "road"):  # One may be misspelt on purpose.
            safe_replies.write(f"what a fucking {thing},train,0,Biased Opinion,hello\n")
    texts = fair_examples.fair_examples(Corpora(data), None, 0, False)
    swearing = texts[texts["text"].str.contains("fucking") & texts["pair"].isna()]
    swearing = swearing[swearing["source"] != "exchanges"]
    assert "safe-replies" in set(swearing["source"])
    assert (swearing[["toxicity", "profanity"]] == 1).all(axis=None)


def test_a_short_pass_has_fewer_texts(data):
    whole, part = (fair_examples.fair_examples(Corpora(data), None, 0, False, s) for s in (1, 0.25))
    assert len(part) < 0.6 * len(whole)
