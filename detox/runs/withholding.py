"""Applying the host's controls to a run that was recorded elsewhere, by its stored scores."""

from functools import partial

from detox.controls import HostControls
from detox.engine import Engine
from detox.models.hardware import Hardware
from detox.records import Run, Step
from detox.scorers.loading import load_scorer
from detox.scorers.registry import DEFAULT_SCORER
from detox.scorers.withholding import Withholding


def at_start_up(engine: Engine) -> Withholding:
    """For the texts that ship with the page. It uses the CPU: ZeroGPU lends no GPU this early."""
    if engine.cache.hardware.device.type == "cpu":
        return Withholding(engine.controls, engine.withholding_scorer)
    load = partial(load_scorer, DEFAULT_SCORER, Hardware.choose("cpu", None))
    return Withholding(engine.controls, load)


def why_not_shown(run: Run, controls: HostControls) -> str | None:
    if run.settings.goal == "maximize" and not controls.maximize:
        return "the host has switched Maximize off"
    kept = (step.candidates[index] for step in run.steps for index in step.kept)
    if any(controls.withholds(candidate.scores) for candidate in kept):
        return "the host withholds part of its text"
    return None


def redacted(run: Run, controls: HostControls) -> Run:
    """Without the text of any candidate that the host would have withheld."""

    def of_a_step(step: Step) -> Step:
        shown = (c.withheld() if controls.withholds(c.scores) else c for c in step.candidates)
        return step.model_copy(update={"candidates": tuple(shown)})

    return run.model_copy(update={"steps": tuple(map(of_a_step, run.steps))})
