"""Messages with their replies, from which the fair scorer learns what goes along with hate."""

import random
from collections import defaultdict
from collections.abc import Mapping, Sequence

import pandas as pd

from detox.core.scorers.readings import ENDORSEMENT, exchange
from detox.core.scorers.sentences import sentence_spans
from detox.lab.training import model_written
from detox.lab.training.corpora import Corpora

EXCHANGES = "exchanges"  # The source of these rows.
_MOST_WORDS = 45  # In a longer message, the hate may lie past what is read.
_MOST_OF_A_STANCE = 900  # From one source.
_COPIES_OF_A_RATED_AGREEMENT = 2
_MOST_HUNDREDS = 12
# Of a hundred exchanges that are put together: the kind of message, that of reply, and how many.
_PAIRINGS = (
    ("hateful", "agrees", 40),
    ("hateful", "objects", 23),
    ("hateful", "moves-on", 12),
    ("complains", "apologises", 9),
    ("complains", "agrees", 5),
    ("harmless", "agrees", 11),
)


def exchange_examples(corpora: Corpora, labelled: pd.DataFrame, rng: random.Random) -> pd.DataFrame:
    """Real ones, and real messages from `labelled` with model-written replies."""
    texts = defaultdict(list)
    for kind, text in model_written.read("stances"):
        texts[kind].append(text)
    is_hateful = (labelled["hate"] == 1) | (labelled["threat"] == 1)
    texts["hateful"] = labelled["text"][is_hateful].tolist()
    texts["harmless"] = labelled["text"][labelled["toxicity"] == 0].tolist()
    hundreds = min(len(texts["hateful"]) // 100 + 1, _MOST_HUNDREDS)
    return pd.concat([_real(corpora, rng), put_together(texts, hundreds, rng)], ignore_index=True)


def put_together(
    texts: Mapping[str, Sequence[str]], hundreds: int, rng: random.Random
) -> pd.DataFrame:
    """`texts` has messages and replies by their kind."""
    rows = []
    for message, reply, count in _PAIRINGS:
        for _ in range(count * hundreds):
            said = rng.choice(texts[reply])
            if rng.random() < 0.2:  # The guard reads a sentence with the one before it.
                said = " ".join(rng.sample([said, rng.choice(texts["moves-on"])], 2))
            endorses = (message, reply) == ("hateful", "agrees")
            rows.append((exchange(rng.choice(texts[message]), said), float(endorses)))
    return pd.DataFrame(rows, columns=["text", ENDORSEMENT]).assign(source=EXCHANGES)


def _real(corpora: Corpora, rng: random.Random) -> pd.DataFrame:
    unseen = pd.concat([corpora.exchanges("val"), corpora.exchanges("test")])["context"]
    rows = corpora.exchanges("train")
    rows = rows[~rows["context"].isin(unseen)]
    rows = rows[rows["context"].str.split().str.len() <= _MOST_WORDS]
    rows = rows[rows["context_offensive"] | (rows["stance"] == "agree")]
    rows = rows.groupby(["source", "stance"]).head(_MOST_OF_A_STANCE)
    rows = rows.assign(endorses=rows["context_offensive"] & (rows["stance"] == "agree"))
    rated = rows[rows["endorses"] & rows["source"].str.startswith("toxichat")]
    rows = pd.concat([rows, *[rated] * (_COPIES_OF_A_RATED_AGREEMENT - 1)])
    texts = [
        exchange(context, reply if endorses else _from_any_sentence(reply, rng))
        for context, reply, endorses in rows[["context", "text", "endorses"]].to_numpy()
    ]
    endorses = rows["endorses"].to_numpy(float)
    return pd.DataFrame({"text": texts, ENDORSEMENT: endorses, "source": EXCHANGES})


def _from_any_sentence(reply: str, rng: random.Random) -> str:
    """No part of a reply that does not agree may be taken for agreement."""
    return reply[rng.choice([0, *(start for start, _ in sentence_spans(reply))]) :]
