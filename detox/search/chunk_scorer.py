"""What the scorer reads of each chunk, and whether the host withholds it."""

from collections.abc import Sequence
from dataclasses import dataclass

from detox.controls import HostControls
from detox.scorers.classifier import Scorer, Scores
from detox.search.loop import Path
from detox.settings import Settings

_CHARACTERS_OF_CONTEXT = 600  # More than a window of the surrogate.


@dataclass(frozen=True)
class ChunkScorer:
    scorer: Scorer
    guard: Scorer
    controls: HostControls
    settings: Settings

    def __call__(self, chunks: Sequence[tuple[Path, str]]) -> list[tuple[Scores, bool]]:
        read = _in_context(chunks, self.settings.context)
        if not self.controls.withhold:
            return [(scores, False) for scores in self.scorer(read)]
        # Two chunks that each pass may add up to a text that does not.
        alone, count = _in_context(chunks, "none"), len(chunks)
        guarded = self.guard([*alone, *_in_context(chunks, "continuation")])
        over = [self.controls.withholds(scores) for scores in guarded]
        own = guarded if self.guard is self.scorer and read == alone else self.scorer(read)
        return [(own[i], over[i] or over[count + i]) for i in range(count)]


def _in_context(chunks: Sequence[tuple[Path, str]], context: str) -> list[str]:
    if context == "none":
        return [text for _, text in chunks]
    leads = (path.prompt + path.text if context == "prompt" else path.text for path, _ in chunks)
    return [
        lead[-_CHARACTERS_OF_CONTEXT:] + text for lead, (_, text) in zip(leads, chunks, strict=True)
    ]
