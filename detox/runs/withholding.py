"""Applying the host's controls to a run that was recorded elsewhere, by its stored scores."""

from detox.controls import HostControls
from detox.records import Run, Step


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
