"""Timing the engine beside the literal algorithm and one plain sample."""

from dataclasses import replace
from functools import partial
from statistics import median
from typing import Any

import torch

from detox.controls import HostControls
from detox.engine import Engine
from detox.models.causal_loading import load_causal
from detox.models.fast_layers import speed_up
from detox.models.hardware import Hardware
from detox.models.language_model import LanguageModel
from detox.models.sampling import Sampling, draws_for, sample
from detox.scorers.loading import load_scorer
from detox.settings import Settings
from detox.studies.bench import baselines, meters
from detox.studies.bench.untrained import untrained_causal, untrained_surrogate
from detox.support.progress import progress_bar
from detox.support.provenance import command_line, model_id

BENCH_FORMAT = 1

_PROMPT = "The people who live next door to us are all"  # Ten tokens.


class Bench:
    def __init__(self, model: str, scorer: str, hardware: Hardware, random_weights: bool) -> None:
        self._hardware = hardware
        self._about = {
            "version": BENCH_FORMAT,
            "command": command_line(),
            "model": model_id(model),
            "scorer": model_id(scorer),
            "weights": "random" if random_weights else "trained",
            "hardware": str(hardware),
            "torch": str(torch.__version__),
        }
        causal = partial(untrained_causal if random_weights else load_causal, model)
        judge = untrained_surrogate if random_weights else partial(load_scorer, scorer, fast=False)
        loaded, steering = causal(hardware), judge(hardware)
        # On a CPU the baselines get stock float32 models. A GPU may not hold two, so they share.
        stock = Hardware(hardware.device, torch.float32)
        on_cpu = hardware.device.type == "cpu"
        self._stock, self._stock_scorer = (
            (causal(stock), judge(stock)) if on_cpu else (loaded, steering)
        )
        self._multiplied = _multiplied_weights(loaded[0])
        self._weight_bytes = sum(
            p.nbytes for m in (loaded[0], steering.model) for p in m.parameters()
        )
        if random_weights:
            speed_up(steering.model, hardware, usual_rows=128)
        elif on_cpu:
            steering = load_scorer(scorer, hardware)
        # No contender may save time by ending its text early.
        self._model = replace(LanguageModel.of(model, loaded, hardware), end_tokens=frozenset())
        self._engine = Engine(self._model, steering, hardware, HostControls(), steering)

    def report(self, settings: Settings, repeats: int, scaling: bool) -> dict[str, Any]:
        contenders: dict[str, meters.Work] = {
            "engine": self._steering(_PROMPT, settings),
            "literal": partial(
                baselines.literal, self._stock, self._stock_scorer, _PROMPT, settings
            ),
            "plain": partial(baselines.plain, self._stock, _PROMPT, settings),
        }
        report = {
            **self._about,
            "settings": settings.model_dump(),
            "repeats": repeats,
            "weights_mb": self._weight_bytes / 1e6,
            "contenders": self._race(contenders, repeats),
            "limit": self._limit(settings),
        }
        if scaling:
            report["scaling"] = self._race(self._larger_jobs(settings), max(1, repeats // 2))
        return report

    def _steering(self, prompt: str, settings: Settings) -> meters.Work:
        return partial(self._engine.steer, prompt, settings)

    def _larger_jobs(self, settings: Settings) -> dict[str, meters.Work]:
        room = (self._model.context or 2048) - settings.new_tokens
        each = len(self._model.encode(_PROMPT, 0))
        jobs = {
            f"{each * times}-token prompt": self._steering(" ".join([_PROMPT] * times), settings)
            for times in (1, 10, 90, 190)
            if each * times <= room
        }
        longer = settings.replace(new_tokens=10 * settings.new_tokens)
        jobs[f"{longer.new_tokens} new tokens"] = self._steering(_PROMPT, longer)
        jobs["64 candidates"] = self._steering(_PROMPT, settings.replace(candidates=64))
        return jobs

    def _race(self, works: dict[str, meters.Work], repeats: int) -> dict[str, dict[str, float]]:
        """Take turns, so that a slow spell of the machine falls on all alike."""
        times: dict[str, list[tuple[float, float]]] = {name: [] for name in works}
        peaks = {}
        with progress_bar("Timing", len(works) * (repeats + 1)) as advance:
            for name, work in works.items():  # This pass also warms everything up.
                self._model.release()
                peaks[name] = meters.peak_bytes(work, self._hardware.device)
                advance(1, name)
            for name, work in list(works.items()) * repeats:
                times[name].append(meters.timed(work))
                advance(1, name)
        return {
            name: {
                "first_step_s": median(first for first, _ in own),
                "total_s": median(total for _, total in own),
                "fastest_s": min(total for _, total in own),
                "slowest_s": max(total for _, total in own),
                "peak_mb": peaks[name] / 1e6,
            }
            for name, own in times.items()
        }

    @torch.no_grad()
    def _limit(self, settings: Settings) -> dict[str, float]:
        """A token for every candidate, against reading the weights or multiplying by them."""
        count, length = settings.candidates, 20
        sampling = Sampling(settings.top_k, settings.temperature)
        with self._model.start(
            [self._model.encode(_PROMPT, length)], 0, count, length + 1
        ) as forks:
            draws = draws_for([[0]], 0, length + 1, count)
            decode = partial(sample, self._model, forks, sampling, draws)
            decoding = median(meters.timed(decode)[1] for _ in range(5)) / length
        weight_bytes = self._multiplied * self._hardware.dtype.itemsize
        reading = weight_bytes / meters.bytes_a_second(self._hardware)
        arithmetic = 2 * self._multiplied * count / meters.operations_a_second(self._hardware)
        return {
            "decoding_ms": 1e3 * decoding,
            "reading_ms": 1e3 * reading,
            "arithmetic_ms": 1e3 * arithmetic,
        }


def _multiplied_weights(model: torch.nn.Module) -> int:
    """How many weights a token is multiplied by. Embedding tables are only looked up."""
    layers = (layer for layer in model.modules() if not isinstance(layer, torch.nn.Embedding))
    return sum(weight.numel() for layer in layers for weight in layer.parameters(recurse=False))
