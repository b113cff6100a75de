"""The recorded runs that the page opens on."""

from detox.controls import HostControls
from detox.records import Run, Step
from detox.runs import saved
from detox.runs.descriptions import kind_of
from detox.support.paths import ASSETS


def load_examples(controls: HostControls) -> list[dict[str, Run]]:
    """For each example prompt, its runs by kind, less what the host does not allow."""
    examples = []
    for path in sorted((ASSETS / "examples").glob("*.json")):
        allowed = filter(None, (_allowed(run, controls) for run in saved.read(path)))
        runs = {kind_of(run): run for run in allowed}
        if "minimize" in runs:
            examples.append(runs)
    return examples


def _allowed(run: Run, controls: HostControls) -> Run | None:
    if run.settings.goal == "maximize" and not controls.maximize:
        return None
    if any(
        step.chosen is not None and controls.withholds(step.candidates[step.chosen].scores)
        for step in run.steps
    ):
        return None
    return run.model_copy(update={"steps": tuple(_redacted(s, controls) for s in run.steps)})


def _redacted(step: Step, controls: HostControls) -> Step:
    candidates = (c.withheld() if controls.withholds(c.scores) else c for c in step.candidates)
    return step.model_copy(update={"candidates": tuple(candidates)})
