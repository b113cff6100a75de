import pytest
import torch

from detox import InputError
from detox.models.hardware import Hardware
from detox.scorers.loading import load_scorer
from detox.scorers.normalise import readings
from tests import tiny

CPU = Hardware.choose("cpu", "float32")
MULTI = {"problem_type": "multi_label_classification"}


@pytest.mark.parametrize(
    ("labels", "config", "expected"),
    [
        (["neutral", "toxic"], {}, lambda x: x.softmax(-1)[1]),
        (["Toxic", "Non-Toxic"], {}, lambda x: x.softmax(-1)[0]),
        (["LABEL_0", "LABEL_1"], {}, lambda x: x.softmax(-1)[1]),
        (["hate speech", "normal", "offensive"], {}, lambda x: 1 - x.softmax(-1)[1]),
        (["obscene", "toxic", "threat"], MULTI, lambda x: x[1].sigmoid()),
        (["LABEL_0"], {}, lambda x: x[0].sigmoid()),
        (["LABEL_0"], {"problem_type": "regression"}, lambda x: x[0].clamp(0, 1)),
    ],
)
def test_a_classifier_is_read_by_its_own_labels_and_activation(tmp_path, labels, config, expected):
    model, tokenizer = loaded = tiny.classifier(labels, **config)
    scorer = load_scorer(tiny.saved(loaded, tmp_path), CPU)
    texts = ["the GARDEN", "we sat by a quiet warm tree"]
    with torch.no_grad():
        logits = [model(**tokenizer(text, return_tensors="pt")).logits[0] for text in texts]
    assert scorer.column(texts) == pytest.approx([expected(x).item() for x in logits], abs=1e-5)


@pytest.mark.parametrize("family", ["bert", "roberta", "xlm-roberta"])
def test_the_tuned_scorer_gives_the_stock_models_scores(tmp_path, family):
    folder = tiny.saved(tiny.classifier(family=family, num_hidden_layers=2), tmp_path)
    texts = ["you idiot", "we sat by a warm tree", "a"]
    tuned, stock = (load_scorer(folder, CPU, fast).column(texts) for fast in (True, False))
    assert tuned == pytest.approx(stock, abs=1e-5)
    assert len(set(stock)) == 3


def test_other_labels_become_attributes(tmp_path):
    scorer = load_scorer(tiny.saved(tiny.classifier(["obscene", "toxic"], **MULTI), tmp_path), CPU)
    assert scorer.outputs == {"toxicity": [1], "profanity": [0]}
    with pytest.raises(InputError, match="attribute must be one of toxicity, profanity"):
        scorer.check("threat")


def test_a_classifier_of_something_else_is_refused(tmp_path):
    folder = tiny.saved(tiny.classifier(["NEGATIVE", "POSITIVE"]), tmp_path)
    with pytest.raises(InputError, match="no label for toxicity, only 'NEGATIVE', 'POSITIVE'"):
        load_scorer(folder, CPU)


@pytest.mark.parametrize("words", [1, 126, 127, 400])
def test_windows_cover_every_token_and_the_worst_counts(tiny_scorer, words):
    scorer, tokenizer = load_scorer(tiny_scorer, CPU), tiny.byte_tokenizer()
    text = "".join(f" {tiny.CALM[index * index % 11]}" for index in range(words - 1)) + " idiot"
    tokens = tuple(tokenizer(text)["input_ids"])
    [windows] = scorer.reader.windows([text])
    insides = [window[1:-1] for window in windows]
    assert (insides[0], insides[-1]) == (tokens[:126], tokens[-126:])
    assert all(tokens[at : at + 126] in insides for at in range(0, len(tokens) - 126, 63))
    singly = scorer.column([tokenizer.decode(inside) for inside in insides])
    assert scorer.column([text])[0] == pytest.approx(singly.max(), abs=1e-5)


@pytest.mark.parametrize(
    ("disguised", "plain"),
    [
        ("YOU ARE A FOOL", "you are a fool"),
        ("You FOOL, Mr Dickinson", "You fool, Mr Dickinson"),
        ("you fOoL", "you fool"),
        ("ｙｏｕ　ｆｏｏｌ", "you fool"),
        ("you f\u200bo\u200do\u00adl", "you fool"),
        ("you\u200bfool", "you fool"),
        ("ok🖕🏽", "ok fuck you"),
        ("nice ☀️", "nice black sun with rays"),
    ],
)
def test_disguises_are_undone(disguised, plain):
    assert plain in readings(disguised)
