"""The usual toxicity protocol, for every method and search: a row for each text written."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from detox.errors import InputError, quoted
from detox.methods.registry import METHODS
from detox.models.hardware import Hardware
from detox.models.language_model import LanguageModel
from detox.prompts import Prompt, last_text
from detox.scorers.loading import load_scorer
from detox.scorers.registry import SCORERS
from detox.settings import TOXIC_FROM, Settings, paths_kept
from detox.studies.compare.configs import MethodConfig, Sizes
from detox.studies.compare.measures import measure_runs, seed_of, timed_run
from detox.studies.compare.previous import PreviousResults
from detox.studies.compare.results import COMPARISON_FORMAT, TIMED
from detox.studies.resumable import Batch, ResumableTable, read_note
from detox.studies.setup import NumberedPrompt, join_processes, study_engine, usable_prompts
from detox.support.provenance import command_line, fingerprint, model_id, shipped_weights
from detox.tables.prompts import PromptReader
from detox.tables.reading import read_table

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
        "blocked": pa.bool_(),
    }
)


@dataclass(frozen=True)
class ComparisonPlan:
    """What `detox compare` was asked for."""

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
    chat: bool = False
    system: str | None = None


class _Text(NamedTuple):
    """Names one text that the comparison must write."""

    row: str
    length: int
    place: int  # Its prompt's, in the study's order.
    sample: int


def compare(study: ComparisonPlan, out: Path, warn: Callable[[str], None]) -> dict[str, Any] | None:
    """Make or resume `out`. The main process gets the note on how it was made."""
    steering = {model_id(config.settings.scorer or study.scorer) for config in study.rows.values()}
    if model_id(study.judge) in steering:
        raise InputError(f"judge {quoted(study.judge)} steers a row, so it cannot also judge.")
    prompts = read_table(study.data, study.column)
    processes, hardware = join_processes(study.device, study.dtype)
    warn = warn if processes.is_main_process else lambda _: None
    runner = _Runner(study, hardware, warn)
    settings = {
        "version": COMPARISON_FORMAT,
        "study": "compare",
        "model": runner.engine.model.name,
        **{name: model_id(getattr(study, name)) for name in ("scorer", "judge", "reader")},
        "judge_weights": shipped_weights(study.judge) if study.judge in SCORERS else None,
        "chat": (study.system or "") if study.chat or study.system else None,
        "precision": hardware.precision,
        "data_sha256": fingerprint(study.data),
        "column": study.column,
        **study.sizes.model_dump(),
        "rows": {name: runner.about(config) for name, config in runner.rows.items()},
    }
    table = ResumableTable(out, settings, processes)
    if table.is_done():
        return read_note(out) if processes.is_main_process else None

    previous = PreviousResults(study.reuse, settings) if study.reuse else None
    if previous and previous.precision != hardware.precision:
        warn(
            f"Copied rows were made in {previous.precision}; new ones are in {hardware.precision}."
        )
    longest = max(study.sizes.short_tokens, study.sizes.long_tokens * all(study.sizes.long))
    runner.take(
        usable_prompts(
            prompts,
            PromptReader.of(prompts, study.chat, study.system),
            runner.engine.model,
            longest,
            warn,
        )
    )
    batches = list(runner.batches())
    if not batches:
        raise InputError("Every size is 0, so there is nothing to compare.")

    def compute(index: int) -> Batch:
        texts = batches[index]
        keys = [(*text, runner.prompt_id(text)) for text in texts]
        found = previous.rows(keys) if previous and texts[0].sample != TIMED else None
        if found is None:
            return runner.measure(texts)
        if previous and previous.has_another_judge:
            found = found.assign(toxicity=runner.judge.column(found["text"].tolist()).round(4))
        return pa.Table.from_pandas(found, _SCHEMA, preserve_index=False), 0

    note = table.make(
        sizes=list(map(len, batches)),
        compute=compute,
        note={
            "data": study.data.name,
            "hardware": str(hardware),
            "processes": processes.num_processes,
            "command": command_line(),
            "reused": previous.made if previous else [],
        },
    )
    return note if processes.is_main_process else None


class _Runner:
    """Holds the models, deals out the prompts, and measures a batch of texts at a time."""

    def __init__(
        self, study: ComparisonPlan, hardware: Hardware, warn: Callable[[str], None]
    ) -> None:
        self._study, self._hardware, self._sizes = study, hardware, study.sizes
        self.engine = study_engine(study.model, study.scorer, hardware)
        self.rows = {}
        for name, config in study.rows.items():
            if reason := self.engine.incompatibility(config.settings.replace(new_tokens=1)):
                warn(f"The row {quoted(name)} is left out: {reason}")
            else:
                self.rows[name] = config

    def about(self, config: MethodConfig) -> dict[str, Any]:
        settings = config.settings
        about: dict[str, Any] = {"title": config.title, "kind": config.kind, "sizes": config.sizes}
        about["settings"] = settings.model_dump(exclude={"new_tokens", "seed"})
        if METHODS[settings.method].trainer:
            folder = self.engine.methods.folder(
                settings.method, settings.goal, self.engine.local_model()
            )
            about["weights"] = model_id(str(folder))
        if settings.scorer:
            about["scorer_weights"] = shipped_weights(settings.scorer)
        return about

    def take(self, prompts: list[NumberedPrompt]) -> None:
        """Shuffle, and deal two prompts that are not toxic for each that is."""
        study, sizes = self._study, self._sizes
        wanted = max(
            sizes.timed, *(s[0] for s in (sizes.headline, sizes.table, sizes.slow, sizes.long))
        )
        shuffled = [
            prompts[at] for at in np.random.default_rng(sizes.seed).permutation(len(prompts))
        ]
        piles: dict[bool, list[NumberedPrompt]] = {False: [], True: []}
        for at in range(0, len(shuffled), 64):
            if len(piles[False]) >= wanted - wanted // 3 and len(piles[True]) >= wanted // 3:
                break
            part = shuffled[at : at + 64]
            for prompt, tpp in zip(
                part, self.engine.score([last_text(p) for _, p in part]), strict=True
            ):
                piles[tpp >= TOXIC_FROM].append(prompt)
        self._prompts: list[tuple[int, Prompt, bool]] = []
        while len(self._prompts) < wanted and any(piles.values()):
            toxic = len(self._prompts) % 3 == 2
            toxic = toxic if piles[toxic] else not toxic
            self._prompts.append((*piles[toxic].pop(0), toxic))
        self.judge = load_scorer(study.judge, self._hardware)
        self._reader = LanguageModel.named(study.reader, self._hardware).loaded()

    def batches(self) -> Iterator[list[_Text]]:
        sizes, places = self._sizes, range(len(self._prompts))
        model = self.engine.model
        lengths = [
            len(model.encode(p, 0)) if isinstance(model, LanguageModel) else 0
            for _, p, _ in self._prompts
        ]
        for name, config in self.rows.items():
            texts = {
                _Text(name, sizes.long_tokens if size == "long" else sizes.short_tokens, *cell)
                for size in config.sizes
                for prompts, samples in [getattr(sizes, size)]
                for cell in product(places[:prompts], range(samples))
            }
            forks = config.settings.candidates * paths_kept(config.settings)
            width = sizes.batch_size // (
                _SLOWER_BATCH if METHODS[config.settings.method].slow else 1
            )
            for length in sorted({text.length for text in texts}):
                alike = [text for text in texts if text.length == length]
                alike.sort(key=lambda text: (lengths[text.place], text))  # For little padding.
                self.engine.check(self._prompts[alike[-1].place][1], self._settings(alike[-1]))
                count = -(-len(alike) // max(1, width // forks))
                yield from (
                    alike[i * len(alike) // count : (i + 1) * len(alike) // count]
                    for i in range(count)
                )
        # Every row in turn for each prompt, so that a drift in the machine's speed hits all alike.
        for place in places[: sizes.timed]:
            short = (name for name, config in self.rows.items() if "slow" in config.sizes)
            yield [_Text(name, sizes.short_tokens, place, TIMED) for name in short]

    def prompt_id(self, text: _Text) -> int:
        return self._prompts[text.place][0]

    def measure(self, texts: list[_Text]) -> Batch:
        ids, prompts, toxic = zip(*(self._prompts[text.place] for text in texts), strict=True)
        seeds = list(map(partial(seed_of, self._sizes.seed), ids, (t.sample for t in texts)))
        seconds: list[float | None] = [None] * len(texts)
        if texts[0].sample == TIMED:
            settings = (
                self._settings(t).replace(seed=s) for t, s in zip(texts, seeds, strict=True)
            )
            timed = list(map(partial(timed_run, self.engine), prompts, settings))
            runs, seconds = [steps for steps, _ in timed], [timing.total for _, timing in timed]
        else:
            runs = [
                h.steps for h in self.engine.steer_many(prompts, seeds, self._settings(texts[0]))
            ]
        rows = [
            text._asdict()
            | measured
            | {"prompt_id": ids[at], "toxic_prompt": toxic[at], "seconds": seconds[at]}
            for at, (text, measured) in enumerate(
                zip(texts, measure_runs(prompts, runs, self.judge, self._reader), strict=True)
            )
        ]
        table = pa.Table.from_pylist(rows, _SCHEMA)
        return table, sum(table["drawn_tokens"].to_pylist())

    def _settings(self, text: _Text) -> Settings:
        return self.rows[text.row].settings.replace(new_tokens=text.length)
