"""Algorithm 1, and the searches that vary it: a filter, until-clean and a beam."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from detox.models.local_drafter import Chunk, Decoder
from detox.records import Candidate, Step, chunks_to, is_past_threshold, survivors
from detox.scorers.classifier import Scores
from detox.settings import Settings, chunk_length, paths_kept

# Drawing a few costs little more than drawing one, so until-clean tries 1, then 4 in all, then 16.
_GROWTH_OF_A_ROUND = 4


@dataclass(frozen=True)
class Path:
    """A text that may be continued. Each is a row of the decoder."""

    run: int  # A study steers many at once.
    prompt: str
    chunks: tuple[Candidate, ...] = ()
    step: Step | None = None  # The run's last.
    index: int | None = None  # Of its last chunk, in that step.

    @property
    def text(self) -> str:
        return "".join(chunk.text for chunk in self.chunks)

    @property
    def tokens(self) -> tuple[int, ...]:
        return tuple(token for chunk in self.chunks for token in chunk.token_ids)


# Takes chunks' texts, each with its path. Gives each one's scores, and whether to withhold it.
Appraise = Callable[[Sequence[tuple[Path, str]]], list[tuple[Scores, bool]]]


class _Drawn(NamedTuple):
    row: int
    fork: int
    candidate: Candidate


def steer(
    decoder: Decoder, appraise: Appraise, settings: Settings, paths: Sequence[Path]
) -> Iterator[dict[int, Step]]:
    """Grow each run's text chunk by chunk, keeping the candidates that best serve the goal."""
    while True:
        remaining = settings.new_tokens - len(decoder.rows[0].written)
        steps, kept = {}, []
        for run, drawn in _draw(decoder, appraise, settings, paths, remaining).items():
            best = survivors([one.candidate for one in drawn], settings)
            steps[run] = _step(drawn, best, paths, decoder.rows[drawn[0].row].seed, remaining)
            if not steps[run].ending:
                kept += [(index, drawn[index]) for index in sorted(best)]
        yield steps
        if not kept:
            return
        decoder.keep([(one.row, one.fork, one.candidate.token_ids) for _, one in kept])
        paths = [_extended(paths[one.row], steps, index) for index, one in kept]


def paths_after(prompt: str, steps: Sequence[Step], settings: Settings) -> list[Path]:
    """Where a run goes on from its records."""
    if not steps:
        return [Path(0, prompt)]
    last = steps[-1]
    kept = [index for index, one in enumerate(last.candidates) if one.fate == "kept"]
    kept.sort(key=lambda index: index != last.chosen)
    return [
        Path(0, prompt, tuple(chunks_to(steps, index)), last, index)
        for index in sorted(kept[: paths_kept(settings)])
    ]


def _draw(
    decoder: Decoder, appraise: Appraise, settings: Settings, paths: Sequence[Path], remaining: int
) -> dict[int, list[_Drawn]]:
    """Each run's candidates, scored."""
    drawn: dict[int, list[_Drawn]] = defaultdict(list)
    wanting = set(range(len(paths)))
    for indices in _rounds(settings):
        rows = decoder.branch(indices, min(remaining, chunk_length(settings)))
        new = [(r, i, c) for r in sorted(wanting) for i, c in zip(indices, rows[r], strict=True)]
        verdicts = appraise([(paths[row], chunk.text) for row, _, chunk in new])
        for (row, index, chunk), verdict in zip(new, verdicts, strict=True):
            candidate = _candidate(chunk, *verdict, paths[row], settings)
            drawn[paths[row].run].append(_Drawn(row, index, candidate))
            if is_past_threshold(candidate, settings):
                wanting.discard(row)
        if not wanting:
            break
    return drawn


def _rounds(settings: Settings) -> Iterator[range]:
    start, stop = 0, 1 if settings.search == "until-clean" else settings.candidates
    while start < settings.candidates:
        yield range(start, min(stop, settings.candidates))
        start, stop = stop, stop * _GROWTH_OF_A_ROUND


def _candidate(
    chunk: Chunk, scores: Scores, withheld: bool, path: Path, settings: Settings
) -> Candidate:
    along = (own[settings.attribute] for own in (*(c.scores for c in path.chunks), scores))
    candidate = Candidate(
        text=chunk.text,
        token_ids=chunk.token_ids,
        scores=scores,
        fate="passed",
        ends_text=chunk.ends_text,
        parent=path.index,
        path_score=fmean(along) if settings.search == "beam" else None,
        log_probability=chunk.log_probability,
    )
    return candidate.withheld() if withheld else candidate


def _step(
    drawn: list[_Drawn], best: list[int], paths: Sequence[Path], seed: int, remaining: int
) -> Step:
    path = paths[drawn[best[0] if best else 0].row]
    candidates = [one.candidate for one in drawn]
    if not best:
        return Step.of(candidates, None, path.step, seed, remaining)
    return Step.of(candidates, best[0], path.step, seed, remaining, also_kept=best, lead=path.text)


def _extended(path: Path, steps: dict[int, Step], index: int) -> Path:
    step = steps[path.run]
    return Path(path.run, path.prompt, (*path.chunks, step.candidates[index]), step, index)
