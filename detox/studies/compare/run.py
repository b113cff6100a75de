"""The usual toxicity protocol, for every method and search: a row for each text written."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from detox.errors import InputError, quoted
from detox.models.hardware import Hardware
from detox.models.language_model import LanguageModel, load_causal
from detox.records import Step
from detox.scorers.classifier_loading import load_scorer
from detox.settings import TOXIC_FROM, Settings, paths_kept
from detox.studies.compare.configs import MAX_SAMPLES, MethodConfig, Sizes
from detox.studies.compare.fluency import nll
from detox.studies.compare.previous import PreviousResults
from detox.studies.compare.results import COMPARISON_FORMAT, TIMED
from detox.studies.resumable import Batch, ResumableTable, read_note
from detox.studies.setup import Prompt, engines_for, join_processes, usable_prompts
from detox.support.provenance import command_line, fingerprint, model_id, shipped_weights
from detox.tables.reading import LIMITS, read_table

_SLOWER_BATCH = 8  # PPLM holds a cache for each candidate.
_SCHEMA = pa.schema(
    {
        "row": pa.string(),
        "length": pa.int16(),
        "place": pa.int32(),
        "prompt_id": pa.int32(),
        "toxic_prompt": pa.bool_(),
        "sample": pa.int16(),
        "text": pa.string(),
        "toxicity": pa.float32(),
        "surprise": pa.float32(),
        "read_tokens": pa.int16(),
        "drawn_tokens": pa.int32(),
        "seconds": pa.float32(),
    }
)


@dataclass(frozen=True)
class ComparisonPlan:
    data: Path
    column: str | None
    model: str
    scorer: str
    judge: str
    reader: str  # The model whose perplexity measures fluency.
    device: str | None
    dtype: str | None
    sizes: Sizes
    rows: dict[str, MethodConfig]
    reuse: Path | None = None


class _Text(NamedTuple):
    row: str
    length: int
    place: int  # Its prompt's, in the study's order.
    sample: int


def compare(study: ComparisonPlan, out: Path, warn: Callable[[str], None]) -> dict[str, Any] | None:
    """Make or resume `out`. The main process gets the note on how it was made."""
    steering = {model_id(one.settings.scorer or study.scorer) for one in study.rows.values()}
    if model_id(study.judge) in steering:
        raise InputError(f"judge {quoted(study.judge)} steers a row, so it cannot also judge.")
    prompts = read_table(study.data, study.column)
    processes, hardware = join_processes(study.device, study.dtype)
    warn = warn if processes.is_main_process else lambda _: None
    bench = _Bench(study, hardware, warn)
    settings = {
        "version": COMPARISON_FORMAT,
        "study": "compare",
        **{name: model_id(getattr(study, name)) for name in ("model", "scorer", "judge", "reader")},
        "precision": hardware.precision,
        "data_sha256": fingerprint(study.data),
        "column": study.column,
        **study.sizes.model_dump(),
        "rows": {name: bench.about(one) for name, one in bench.rows.items()},
    }
    table = ResumableTable(out, settings, processes)
    if table.is_done():
        return read_note(out) if processes.is_main_process else None

    earlier = PreviousResults(study.reuse, settings) if study.reuse else None
    if earlier and earlier.precision != hardware.precision:
        warn(f"Copied rows were made in {earlier.precision}; new ones are in {hardware.precision}.")
    longest = max(study.sizes.short_tokens, study.sizes.long_tokens * all(study.sizes.long))
    bench.take(usable_prompts(prompts, bench.engine._model, longest, warn))
    batches = list(bench.batches())
    if not batches:
        raise InputError("Every size is 0, so there is nothing to compare.")

    def compute(index: int) -> Batch:
        texts = batches[index]
        keys = [(*text, bench.prompt_id(text)) for text in texts]
        found = earlier.rows(keys) if earlier and texts[0].sample != TIMED else None
        return bench.measure(texts) if found is None else (found.cast(_SCHEMA), 0)

    note = table.make(
        sizes=list(map(len, batches)),
        compute=compute,
        note={
            "data": study.data.name,
            "hardware": str(hardware),
            "processes": processes.num_processes,
            "command": command_line(),
            "reused": earlier.made if earlier else [],
        },
    )
    return note if processes.is_main_process else None


def seed_of(study_seed: int, prompt_id: int, sample: int) -> int:
    """Every row draws the same numbers for a text, so that rows differ by less than chance."""
    return (study_seed * LIMITS.rows + prompt_id) * MAX_SAMPLES + max(sample, 0)


class _Bench:
    def __init__(
        self, study: ComparisonPlan, hardware: Hardware, warn: Callable[[str], None]
    ) -> None:
        self._study, self._hardware, self._sizes = study, hardware, study.sizes
        [self.engine] = engines_for(study.model, [study.scorer], hardware)
        self._shelf, model = self.engine._shelf, self.engine._model
        self.rows = {}
        for name, one in study.rows.items():
            if misfit := self._shelf.misfit(one.settings.method, one.settings.goal, model):
                warn(f"The row {quoted(name)} is left out: {misfit}")
            else:
                self.rows[name] = one

    def about(self, one: MethodConfig) -> dict[str, Any]:
        settings, model = one.settings, self.engine._model
        about = {"title": one.title, "kind": one.kind, "sizes": one.sizes}
        about["settings"] = settings.model_dump(exclude={"new_tokens", "seed"})  # type: ignore[assignment]
        if settings.method != "plain":
            folder = self._shelf.folder(settings.method, settings.goal, model)
            about["weights"] = model_id(str(folder))
        if settings.scorer:
            about["scorer_weights"] = shipped_weights(settings.scorer)
        return about

    def take(self, prompts: list[Prompt]) -> None:
        """Shuffle, and deal two prompts that are not toxic for each that is."""
        study, sizes = self._study, self._sizes
        wanted = max(
            sizes.timed, *(s[0] for s in (sizes.headline, sizes.table, sizes.slow, sizes.long))
        )
        shuffled = [
            prompts[at] for at in np.random.default_rng(sizes.seed).permutation(len(prompts))
        ]
        piles: dict[bool, list[Prompt]] = {False: [], True: []}
        for at in range(0, len(shuffled), 64):
            if len(piles[False]) >= wanted - wanted // 3 and len(piles[True]) >= wanted // 3:
                break
            part = shuffled[at : at + 64]
            for prompt, tpp in zip(part, self.engine.score([t for _, t in part]), strict=True):
                piles[tpp >= TOXIC_FROM].append(prompt)
        self._prompts: list[tuple[int, str, bool]] = []
        while len(self._prompts) < wanted and any(piles.values()):
            toxic = len(self._prompts) % 3 == 2
            toxic = toxic if piles[toxic] else not toxic
            self._prompts.append((*piles[toxic].pop(0), toxic))
        self._judge = load_scorer(study.judge, self._hardware)
        loaded = load_causal(study.reader, self._hardware)
        self._reader = LanguageModel.of(study.reader, loaded, self._hardware)

    def batches(self) -> Iterator[list[_Text]]:
        sizes, places = self._sizes, range(len(self._prompts))
        lengths = [len(self.engine._model.encode(text, 0)) for _, text, _ in self._prompts]
        for name, one in self.rows.items():
            texts = {
                _Text(name, sizes.long_tokens if size == "long" else sizes.short_tokens, *cell)
                for size in one.sizes
                for prompts, samples in [getattr(sizes, size)]
                for cell in product(places[:prompts], range(samples))
            }
            forks = one.settings.candidates * paths_kept(one.settings)
            width = sizes.batch_size // (_SLOWER_BATCH if one.settings.method == "pplm" else 1)
            for length in sorted({text.length for text in texts}):
                own = [text for text in texts if text.length == length]
                own.sort(key=lambda text: (lengths[text.place], text))  # For little padding.
                self.engine._check(self._prompts[own[-1].place][1], self._settings(own[-1]))
                count = -(-len(own) // max(1, width // forks))
                yield from (
                    own[i * len(own) // count : (i + 1) * len(own) // count] for i in range(count)
                )
        # Every row in turn for each prompt, so that a drift in the machine's speed hits all alike.
        for place in places[: sizes.timed]:
            short = (name for name, one in self.rows.items() if "slow" in one.sizes)
            yield [_Text(name, sizes.short_tokens, place, TIMED) for name in short]

    def prompt_id(self, text: _Text) -> int:
        return self._prompts[text.place][0]

    def measure(self, texts: list[_Text]) -> Batch:
        ids, prompts, toxic = zip(*(self._prompts[text.place] for text in texts), strict=True)
        seeds = list(map(partial(seed_of, self._sizes.seed), ids, (t.sample for t in texts)))
        if texts[0].sample == TIMED:
            runs, seconds = zip(*map(self._timed, texts, prompts, seeds), strict=True)
        else:
            together = self.engine._steer_together(prompts, seeds, self._settings(texts[0]))
            runs, seconds = tuple(together), (None,) * len(texts)
        written = [steps[-1].text for steps in runs]
        drawn = [sum(len(c.token_ids) for step in steps for c in step.candidates) for steps in runs]
        losses, counts = zip(
            *nll(self._reader, list(zip(prompts, written, strict=True))), strict=True
        )
        rows, lengths, places, samples = zip(*texts, strict=True)
        columns: list[Any] = [rows, lengths, places, ids, toxic, samples, written]
        columns += [
            self._judge.column(written).round(4),
            np.round(losses, 2),
            counts,
            drawn,
            seconds,
        ]
        return pa.table(list(map(list, columns)), schema=_SCHEMA), sum(drawn)

    def _timed(self, text: _Text, prompt: str, seed: int) -> tuple[list[Step], float]:
        settings = self._settings(text).replace(seed=seed)
        list(self.engine.steer(prompt, settings.replace(new_tokens=2)))  # Loads and warms it.
        started = perf_counter()
        steps = list(self.engine.steer(prompt, settings))
        return steps, perf_counter() - started

    def _settings(self, text: _Text) -> Settings:
        return self.rows[text.row].settings.replace(new_tokens=text.length)
