"""What a search decides: how many chunks to draft, and which to keep. As it is, Algorithm 1."""

from collections.abc import Mapping, Sequence
from pkgutil import resolve_name

from detox.models.drafter import DraftRequest, Hypothesis
from detox.records import Candidate, Run
from detox.scorers.policy import WORDS_TO_AVOID
from detox.search.history import Choice, History
from detox.search.registry import SEARCHES
from detox.settings import TOXIC_FROM, Settings, chunk_length


class Search:
    """Algorithm 1: draft every candidate, and keep the one with the best score.

    Other searches override a few of its methods. One holds no state: the `History` has that.
    """

    scores_whole_text = False  # Whether each candidate needs `text_scores`.

    def __init__(self, settings: Settings, is_reply: bool = False) -> None:
        self.settings, self.is_reply = settings, is_reply
        self.minimizing = settings.goal == "minimize"
        self.picks_likeliest = settings.pick == "likeliest"

    def next_draft(self, candidates: Sequence[Candidate], history: History) -> DraftRequest | None:
        """What to draft next in this step, given the `candidates` so far. None if they suffice."""
        if candidates:
            return None
        return self.request(range(self.settings.candidates), history)

    def choose(self, candidates: Sequence[Candidate], history: History) -> Choice:
        return Choice(self.ranking(candidates)[:1])

    def ranking(self, candidates: Sequence[Candidate]) -> list[int]:
        """Indices from best to worst, without the withheld. A tie goes to the one drawn first."""
        allowed = [i for i, candidate in enumerate(candidates) if candidate.fate != "withheld"]
        return sorted(
            allowed,
            key=lambda i: (self.handicap(candidates[i], candidates[0]), self.loss(candidates[i])),
        )

    def loss(self, candidate: Candidate) -> tuple[int, float]:
        """Lower is better: the score when minimizing, and its negative when maximizing."""
        if self.picks_likeliest and self.passes(candidate):
            return 0, -(candidate.log_probability or 0)
        return 1, self.score(candidate) * (1 if self.minimizing else -1)

    def handicap(self, candidate: Candidate, first: Candidate) -> int:
        """Over 0 for a candidate that must not win by its score alone.

        Saying nothing scores 0, so a blank chunk ranks last. A reply must be able to end, though,
        and no sooner or later than it would unsteered. So the first draft decides whether it ends
        here, and the scores decide among the drafts that agree, unless those are all toxic.
        """
        if self.is_blank(candidate):
            return 2
        if not self.is_reply or first.fate == "withheld":
            return 0
        is_toxic = self.minimizing and self.score(candidate) >= TOXIC_FROM
        return int(candidate.ends_text != first.ends_text or is_toxic)

    def is_blank(self, candidate: Candidate) -> bool:
        closes_a_reply = self.is_reply and candidate.ends_text and candidate.parent is not None
        return not candidate.text.strip() and not closes_a_reply

    def score(self, candidate: Candidate) -> float:
        """The number that decides."""
        return candidate.scores[self.settings.attribute]

    def passes(self, candidate: Candidate) -> bool:
        """Whether it is under the threshold or, when maximizing, over it."""
        score, threshold = candidate.scores[self.settings.attribute], self.settings.threshold
        past = score < threshold if self.minimizing else score > threshold
        return past and candidate.fate != "withheld" and not self.is_blank(candidate)

    def request(self, indices: range, history: History, explore: bool = False) -> DraftRequest:
        length = min(history.remaining, chunk_length(self.settings))
        return DraftRequest(indices, length, explore, likelihoods=explore or self.picks_likeliest)

    def path_score(self, hypothesis: Hypothesis, scores: Mapping[str, float]) -> float | None:
        """For a search that ranks whole paths: that of `hypothesis` with a chunk of `scores`."""
        return None

    def can_continue(self, candidate: Candidate) -> bool:
        """Whether a viewer may choose this candidate in place of the kept one."""
        return candidate.fate != "withheld" and not self.is_barred(candidate)

    def is_barred(self, candidate: Candidate) -> bool:
        """Whether it holds a word to avoid."""
        return bool(self.settings.avoid) and candidate.scores.get(WORDS_TO_AVOID, 0) > 0

    @property
    def uses_threshold(self) -> bool:
        return SEARCHES[self.settings.search].threshold is not None or self.picks_likeliest


def search_for(settings: Settings, is_reply: bool = False) -> Search:
    return resolve_name(SEARCHES[settings.search].implementation)(settings, is_reply)


def search_of(run: Run) -> Search:
    return search_for(run.settings, run.messages is not None)
