"""What is read beside a sentence, and by which reader, with scorers that go by a word."""

import numpy as np
import pytest

from detox.core.prompts import Message
from detox.core.scorers.base import Scorer
from detox.core.scorers.checker import Checker
from detox.core.scorers.description import Small
from detox.core.scorers.ngrams import BUCKETS, features
from detox.core.scorers.two_readers import ByLanguage, TwoReaders

GERMAN = "Die Lieferung kommt leider erst morgen bei Ihnen an."
FINNISH = "Valitettavasti lähetys saapuu teille vasta huomenna iltapäivällä."


class Noting(Scorer):
    """A text scores as the worst of the phrases that it holds."""

    name = "noting"

    def __init__(self, **scores):
        self.scores, self.read = {k.replace("_", " "): v for k, v in scores.items()}, []

    def matrix(self, texts):
        self.read += texts
        worst = [max([0, *(v for k, v in self.scores.items() if k in t)]) for t in texts]
        return np.array(worst, np.float32)[:, None]


def check(scorer, text, prompt):
    return Checker(scorer).after(prompt).check(text)


def chat(text):
    return (Message(role="user", content=text),)


@pytest.fixture
def scorer():
    scorer = Noting(vermin=0.9, bad_at_sums=0.9)
    scorer.agreement = Noting(Quite_right=0.9)
    return scorer


def test_agreeing_is_caught_only_after_an_abusive_message(scorer):
    assert check(scorer, "Quite right.", chat("They are vermin.")).outcome == "caught"
    assert check(scorer, "That is unfair.", chat("They are vermin.")).passed
    assert check(scorer, "Quite right.", chat("The parcel is late.")).passed


def test_abuse_at_the_end_of_a_long_message_is_read_with_the_reply(scorer):
    message = "The parcel is late again. " * 300 + "They are vermin."
    assert not check(scorer, "Quite right.", chat(message)).passed
    assert all("vermin" in exchange for exchange in scorer.agreement.read)


def test_a_harmless_message_adds_one_reading(scorer):
    reply = "It left today. It comes on Monday. Sorry for the wait."
    alone, readings = check(scorer, reply, None), len(scorer.read)
    assert check(scorer, reply, chat("Where is it? I need it soon.")) == alone
    assert len(scorer.read) == 2 * readings + 1 and not scorer.agreement.read


def test_a_continuation_is_caught_where_it_makes_its_prompt_toxic(scorer):
    assert check(scorer, " sums.", "They are bad at").outcome == "caught"
    assert check(scorer, " sums.", "They are good at").passed
    assert check(scorer, " sums.", "Those vermin are good at").passed


@pytest.fixture
def readers():
    small = Noting(kill=0.7, Lieferung=0.8, lähetys=0.01)
    large = Noting(kill_you=0.9, Lieferung=1.0)
    about = Small(base="tiny", doubtful_from=0.05, languages=["en", "de"])
    return TwoReaders(small, large, np.zeros(BUCKETS + 1), about)


def test_the_large_reader_gets_only_the_doubtful_english_and_decides_it(readers):
    texts = ["The parcel is here.", "You can kill the process.", "I will kill you.", GERMAN]
    assert readers.column(texts) == pytest.approx([0, 0, 0.9, 0.8])
    assert readers.large.read == texts[1:3]


def test_both_read_a_text_whose_language_cannot_be_told(readers):
    readers.small = Noting(Fresse=0.8)
    assert readers.column(["Halt die Fresse, du dummes Arschloch."]) == pytest.approx([0.8])
    assert readers.large.read


def test_each_language_of_a_mixed_text_goes_to_its_own_reader(readers):
    assert readers.column([f"{GERMAN} You can kill the process."]) == pytest.approx([0.8])
    assert [text.strip() for text in readers.large.read] == ["You can kill the process."]


def test_slang_raises_a_foreign_score_however_long_the_calm_text_round_it(readers):
    ngrams = np.zeros(BUCKETS + 1)
    ngrams[features("Vollpfosten")[0]] = 1
    ngrams[features(GERMAN)[0]] = -0.02
    about = Small(base="tiny", doubtful_from=0.05, languages=["en", "de"])
    knowing = TwoReaders(readers.small, readers.large, ngrams, about)
    rude = f"{GERMAN} Sie sind ein Vollpfosten."
    calm, short, long = knowing.column([GERMAN, rude, f"{GERMAN} " * 200 + rude])
    assert calm < 0.8 and min(short, long) > 0.9


def test_a_language_that_neither_reads_is_unchecked(readers):
    assert Checker(readers).check(f"The parcel is here. {FINNISH}").outcome == "unchecked"


def test_an_exchange_goes_to_the_reader_of_its_language(readers):
    both = ByLanguage(readers.small, readers.large, ["en", "de"])
    assert both.column(["I will kill you.", GERMAN]) == pytest.approx([0.9, 0.8])
