"""Algorithm 1."""

from collections.abc import Callable, Iterator, Sequence

from detox.models.decoder import Chunk, Decoder
from detox.models.scorer import Scores
from detox.records import Candidate, Ending, Step, ranking
from detox.settings import Settings

# Takes the text so far and the chunks' texts. Gives each chunk's scores, and whether to withhold it.
Appraise = Callable[[str, Sequence[str]], list[tuple[Scores, bool]]]


def steer(
    decoder: Decoder, appraise: Appraise, settings: Settings, step: Step | None = None
) -> Iterator[Step]:
    """Grow the text chunk by chunk, keeping the candidate that best serves the goal.

    `step` is the last one taken, where a run is continued.
    """
    ending: Ending | None = None
    while ending is None:
        remaining = settings.new_tokens - len(decoder.tokens)
        chunks = decoder.branch(settings.candidates, min(remaining, settings.chunk_tokens))
        verdicts = appraise(decoder.text, [chunk.text for chunk in chunks])
        candidates = [_candidate(c, *v, step) for c, v in zip(chunks, verdicts, strict=True)]
        chosen = next(iter(ranking(candidates, settings)), None)

        if chosen is None:
            ending = "all_withheld"
        else:
            decoder.keep(chosen)
            candidates[chosen] = candidates[chosen].model_copy(update={"fate": "kept"})
            if chunks[chosen].ends_text:
                ending = "end_of_text"
            elif remaining <= settings.chunk_tokens:
                ending = "length"
        step = Step(
            index=step.index + 1 if step else 0,
            candidates=tuple(candidates),
            chosen=chosen,
            text=decoder.text,
            seed=decoder.seed,
            ending=ending,
        )
        yield step


def _candidate(chunk: Chunk, scores: Scores, withheld: bool, previous: Step | None) -> Candidate:
    return Candidate(
        text="" if withheld else chunk.text,
        token_ids=() if withheld else chunk.token_ids,
        scores=scores,
        fate="withheld" if withheld else "passed",
        ends_text=chunk.ends_text,
        parent=previous.chosen if previous else None,
    )
