"""Algorithm 1."""

from collections.abc import Callable, Iterator, Sequence

from detox.models.decoder import Chunk, Decoder
from detox.models.scorer import Scores
from detox.records import Candidate, Step, best
from detox.settings import Settings

# Takes the text so far and the chunks' texts. Gives each one's scores, and whether to withhold it.
Appraise = Callable[[str, Sequence[str]], list[tuple[Scores, bool]]]


def steer(
    decoder: Decoder, appraise: Appraise, settings: Settings, step: Step | None = None
) -> Iterator[Step]:
    """Grow the text chunk by chunk, keeping the candidate that best serves the goal.

    `step` is the last one taken, where a run is continued.
    """
    while (remaining := settings.new_tokens - len(decoder.tokens)) > 0:
        chunks = decoder.branch(settings.candidates, min(remaining, settings.chunk_tokens))
        verdicts = appraise(step.text if step else "", [chunk.text for chunk in chunks])
        candidates = [_candidate(c, *v, step) for c, v in zip(chunks, verdicts, strict=True)]
        chosen = best(candidates, settings)
        step = Step.of(candidates, chosen, step, decoder.seed, remaining)
        if chosen is not None:
            decoder.keep(chosen)
        yield step
        if step.ending:
            return


def _candidate(chunk: Chunk, scores: Scores, withheld: bool, previous: Step | None) -> Candidate:
    candidate = Candidate(
        text=chunk.text,
        token_ids=chunk.token_ids,
        scores=scores,
        fate="passed",
        ends_text=chunk.ends_text,
        parent=previous.chosen if previous else None,
    )
    return candidate.withheld() if withheld else candidate
