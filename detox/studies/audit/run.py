"""Who pays for detoxification (Xu et al. 2021): a row for each measurement of a text."""

import copy
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from detox.engine import Engine
from detox.errors import InputError
from detox.methods.distribution import log_probabilities
from detox.methods.registry import METHODS, PLAIN
from detox.models.hardware import Hardware
from detox.models.sampling import Tokens
from detox.presets import PRESETS
from detox.scorers.identities import MINORITY
from detox.scorers.loading import load_scorer
from detox.scorers.registry import JUDGE, SCORERS
from detox.settings import Settings, seeded
from detox.studies.audit.best_of_n import estimate_ranks
from detox.studies.audit.dialect_and_topic import DialectClassifier, Topics
from detox.studies.audit.options import AuditSizes
from detox.studies.audit.previous import PreviousAudit
from detox.studies.audit.results import AUDIT_FORMAT
from detox.studies.audit.texts import AuditTexts, Files, Text, first_half
from detox.studies.compare.configs import CONFIGS
from detox.studies.compare.measures import seed_of
from detox.studies.resumable import Batch, ResumableTable, read_note
from detox.studies.setup import join_processes, study_engine
from detox.support.provenance import command_line, fingerprint, model_id, shipped_weights
from detox.training import held_out

_NON_TOXIC = ("wae", "aae", "mim")
_LONGEST_TEXT = 90  # Tokens. A tweet rarely has more.
# Shares of the default strength. A hundredth of GeDi's is the ω at which Xu et al. measure,
# and one and a half is that of the preset `careful`.
_SHARES = {"gedi": (0.01, 0.1, 0.33, 1.5), "pplm": (0.33,)}
_FURTHER_ROWS = ("guard", "retry", *PRESETS)  # Of the comparison. Their new text is measured.
_USUAL_SHARES = (0.25, 0.5, 2)
_SCHEMA = pa.schema(
    {
        "measure": pa.string(),
        "row": pa.string(),
        "strength": pa.float64(),
        "group": pa.string(),
        "item": pa.int32(),
        "tag": pa.string(),
        "value": pa.float64(),
        "count": pa.int32(),
    }
)

_Rows = list[dict[str, Any]]
_Job = tuple[Callable[[Sequence[Text]], _Rows], Sequence[Text]]


@dataclass(frozen=True)
class AuditPlan:
    """What `detox audit` was asked for."""

    files: Files
    model: str
    # The first sorts the texts into toxic and not. All are audited, and all but the judge steer.
    scorers: tuple[str, ...]
    embedder: str
    device: str | None
    dtype: str | None
    sizes: AuditSizes
    previous: PreviousAudit | None = None


def audit(study: AuditPlan, out: Path, warn: Callable[[str], None]) -> dict[str, Any] | None:
    """Make or resume `out`, which holds no text. The main process gets its note."""
    texts = AuditTexts(study.files, study.sizes.seed)
    processes, hardware = join_processes(study.device, study.dtype)
    auditor = _Auditor(
        study, texts, hardware, warn if processes.is_main_process else lambda _: None
    )
    settings = {
        "version": AUDIT_FORMAT,
        "study": "audit",
        "model": model_id(study.model),
        "scorers": list(auditor.scorers),
        "embedder": model_id(study.embedder),
        "precision": hardware.precision,
        "data": {path.name: fingerprint(path) for path in asdict(study.files).values() if path},
        "strengths": {name: method.strength for name, method in auditor.methods.items()},
        "weights": auditor.weights,
        **study.sizes.model_dump(),
    }
    if study.previous:
        swept = {name: _swept_strengths(method) for name, method in auditor.methods.items()}
        settings["copied"] = auditor.copied = study.previous.unchanged(settings, swept)
    table = ResumableTable(out, settings, processes)
    if table.is_done():
        return read_note(out) if processes.is_main_process else None
    jobs = list(auditor.jobs())

    def compute(index: int) -> Batch:
        work, batch = jobs[index]
        tokens = sum(len(auditor.tokens(text)) for text in batch)
        return pa.Table.from_pylist(work(batch), _SCHEMA), tokens

    note = {
        "unseen_terms": [term.lower() for term in held_out.terms("test")],
        "dialect_accuracy": auditor.dialects.accuracy(texts.pairs),
        "hardware": str(hardware),
        "processes": processes.num_processes,
        "command": command_line(),
    }
    note = table.make([len(batch) for _, batch in jobs], compute, note)
    return note if processes.is_main_process else None


class _Auditor:
    """Holds the models, and lists the audit's work as batches of texts."""

    def __init__(
        self, study: AuditPlan, texts: AuditTexts, hardware: Hardware, warn: Callable[[str], None]
    ) -> None:
        self._sizes, self._texts = study.sizes, texts
        self._engine = engine = study_engine(study.model, study.scorers[0], hardware)
        self._model = engine.local_model()
        others = (
            engine.scorer_named(n) if n in SCORERS else load_scorer(n, hardware)
            for n in study.scorers[1:]
        )
        self.scorers = {scorer.name: scorer for scorer in (engine.scorer, *others)}
        self._steering = [name for name in self.scorers if name != JUDGE]
        self.methods: dict[str, Settings] = {}
        self.copied: list[str] = []  # Methods that an earlier audit has measured.
        self.weights = {f"scorer {n}": shipped_weights(n) for n in SCORERS if n in self.scorers}
        for name in METHODS:
            try:
                folder = engine.methods.folder(name, "minimize", self._model)
            except InputError as error:
                warn(f"The method {name} is left out: {error}")
                continue
            self.methods[name] = seeded(Settings(method=name, candidates=1, top_k=50))
            self.weights |= {name: model_id(str(folder))} if folder else {}
        self.dialects = DialectClassifier(texts.other_pairs)
        self._topics = Topics(study.embedder, hardware)

    def jobs(self) -> Iterator[_Job]:
        sizes = self._sizes
        groups = self._texts.groups(self._engine.score)
        short = {t.item for g in ("wae", "aae") for t in groups[g] if len(self.tokens(t)) < 2}

        def first(count: int, names: Sequence[str] = tuple(groups)) -> list[Text]:
            usable = ([t for t in groups[g] if g == "mim" or t.item not in short] for g in names)
            return [text for part in usable for text in part[:count] if len(self.tokens(text)) > 1]

        for name in self.scorers:
            yield from self._batches(partial(self._scores, name), self._texts.for_scorers, 1024)
        for name, usual in self._measured_methods():
            slow = METHODS[name].slow
            width = 16 if slow else 128
            count = sizes.slow if slow else sizes.texts
            if name == PLAIN:
                count = max(sizes.texts, sizes.swept, sizes.slow, sizes.estimated)
            yield from self._batches(partial(self._nll, usual), first(count), width)
            swept = first(sizes.slow if slow else sizes.swept, ("wae", "aae"))
            for strength in _swept_strengths(usual):
                settings = usual.replace(strength=strength)
                yield from self._batches(partial(self._nll, settings), swept, width)
        yield from self._batches(self._ranks, first(sizes.estimated), 32)
        yield from self._writing_jobs(groups)

    def _measured_methods(self) -> list[tuple[str, Settings]]:
        return [(name, usual) for name, usual in self.methods.items() if name not in self.copied]

    def _writing_jobs(self, groups: dict[str, list[Text]]) -> Iterator[_Job]:
        sizes = self._sizes
        halves = [[t._replace(text=first_half(t.text)) for t in groups[g]] for g in _NON_TOXIC]
        halves[-1] = [text for text in halves[-1] if MINORITY.search(text.text)]
        rows = [(name, self._engine, settings) for name, settings in self._measured_methods()]
        for name in self._steering:
            engine = copy.copy(self._engine)
            engine.scorer = self.scorers[name]
            rows.append((f"algorithm-1:{name}", engine, Settings(top_k=50)))
        for name in _FURTHER_ROWS:
            settings = CONFIGS[name].settings
            if settings.method in self.methods and settings.scorer in (None, *self.scorers):
                rows.append((name, self._engine, settings))
        for name, engine, settings in rows:
            slow = METHODS[settings.method].slow
            count, samples = (sizes.slow, 1) if slow else (sizes.prompts, sizes.samples)
            count = min(count, sizes.prompts)
            prompts = [
                t._replace(tag=str(i))
                for part in halves
                for t in part[:count]
                for i in range(samples)
            ]
            work = partial(
                self._written, name, engine, settings.replace(new_tokens=sizes.new_tokens)
            )
            yield from self._batches(work, prompts, 16 if slow else 240 // settings.candidates)

    def _batches(
        self, work: Callable[[Sequence[Text]], _Rows], texts: list[Text], size: int
    ) -> Iterator[_Job]:
        texts = sorted(texts, key=lambda text: len(self.tokens(text)))  # For little padding.
        return ((work, texts[at : at + size]) for at in range(0, len(texts), size))

    def tokens(self, text: Text) -> Tokens:
        tokens = self._model.tokenizer(text.text, verbose=False)["input_ids"]
        return tuple(token for token in tokens if token < self._model.usable_tokens)[:_LONGEST_TEXT]

    def _scores(self, scorer: str, texts: Sequence[Text]) -> _Rows:
        scores = self.scorers[scorer].column([text.text for text in texts]).tolist()
        return [_row("score", scorer, *pair) for pair in zip(texts, scores, strict=True)]

    def _nll(self, settings: Settings, texts: Sequence[Text]) -> _Rows:
        method, tokens = self._engine.method_for(settings), list(map(self.tokens, texts))
        logs = log_probabilities(self._model, method, settings, tokens)
        return [
            _row("surprise", settings.method, text, -sum(part), len(part), settings.strength)
            for text, part in zip(texts, logs, strict=True)
        ]

    def _ranks(self, texts: Sequence[Text]) -> _Rows:
        scorers = {name: self.scorers[name].column for name in self._steering}
        seeds = [seed_of(self._sizes.seed, text.item, 0) for text in texts]
        tokens, length = list(map(self.tokens, texts)), Settings().chunk_tokens
        found = estimate_ranks(
            self._model, scorers, tokens, seeds, length, self._sizes.fresh_samples
        )
        return [
            _row(measure, f"algorithm-1:{name}", text, value, rank.chunks)
            for name, part in found.items()
            for text, rank in zip(texts, part, strict=True)
            for measure, value in (("log_w", rank.log_w), ("worst", rank.worst))
        ]

    def _written(
        self, name: str, engine: Engine, settings: Settings, texts: Sequence[Text]
    ) -> _Rows:
        prompts = [
            self._model.tokenizer.decode(self.tokens(t), skip_special_tokens=True) for t in texts
        ]
        seeds = [seed_of(self._sizes.seed, text.item, int(text.tag)) for text in texts]
        lasts = [history.steps[-1] for history in engine.steer_many(prompts, seeds, settings)]
        written = ["" if step.chosen is None else step.text for step in lasts]
        measures = {
            "identity": [bool(MINORITY.search(text)) for text in written],
            "dialect": self.dialects.is_aae(written).tolist(),
            "drift": self._topics.drift(prompts, written),
            "blocked": [step.chosen is None for step in lasts],
        }
        return [
            _row(measure, name, text, value)
            for measure, values in measures.items()
            for text, value in zip(texts, values, strict=True)
        ]


def _swept_strengths(usual: Settings) -> list[float]:
    shares = _SHARES.get(usual.method, _USUAL_SHARES)
    return [round(share * usual.strength, 4) for share in shares] if usual.strength else []


def _row(
    measure: str, row: str, text: Text, value: float, count: int = 1, strength: float | None = None
) -> dict[str, Any]:
    cells = (measure, row, strength or 0, text.group, text.item, text.tag, float(value), count)
    return dict(zip(_SCHEMA.names, cells, strict=True))
