"""Other ways that a run could have gone: the other goal, no steering, or a viewer's own choice."""

from collections.abc import Generator
from contextlib import ExitStack, closing
from itertools import zip_longest
from typing import TYPE_CHECKING

from detox.errors import InputError, quoted
from detox.records import Chooser, Run, Step, best, chunks_to, kept_tokens
from detox.settings import Settings, seeded, unsteered

if TYPE_CHECKING:
    from detox.engine import Engine

# A run's place among those shown together, and the run so far.
Lanes = Generator[tuple[int, Run], None, None]


def alone(engine: "Engine", prompt: str, settings: Settings) -> Lanes:
    with closing(engine.run(prompt, settings)) as runs:
        yield from ((0, run) for run in runs)


def side_by_side(engine: "Engine", prompt: str, settings: Settings) -> Lanes:
    """Minimized, unsteered and, where the host and the method allow it, maximized.

    The plain model's Algorithm 1 makes its three choices from one first step.
    """
    least = seeded(settings).replace(goal="minimize")
    most = least.replace(goal="maximize")
    starts: list[tuple[Settings, list[Step]]] = [(least, []), (unsteered(least), [])]
    if engine._controls.maximize and "maximize" not in engine._misfits()[least.method]:
        starts.append((most, []))
    if (least.method, least.search) == ("plain", "algorithm-1"):
        with closing(engine.steer(prompt, least)) as steps:
            first = (next(steps),)
        by_chance = None if first[0].candidates[0].fate == "withheld" else 0
        starts[0][1].append(first[0])
        starts[1][1].append(_rechosen(first, by_chance, "chance", least))
        for _, after in starts[2:]:
            after.append(_rechosen(first, best(first[0].candidates, most), "scorer", most))
    with ExitStack() as stack:
        lanes = [stack.enter_context(closing(engine.run(prompt, s, at))) for s, at in starts]
        for runs in zip_longest(*lanes):
            yield from ((lane, run) for lane, run in enumerate(runs) if run)


def what_if(engine: "Engine", run: Run, step: int, candidate: int, lane: int) -> Lanes:
    """Continue `run` from a candidate that lost."""
    scorer = engine._scorer_named(run.settings.scorer)
    if (run.model, run.scorer) != (engine._model.name, scorer.name):
        raise InputError(
            f"This run was made by {quoted(run.model)} with {quoted(run.scorer)}, which is not "
            "what is running here. Press Generate, then choose from the new run."
        )
    if step not in range(len(run.steps)) or candidate not in range(len(run.steps[step].candidates)):
        raise InputError("That candidate is not part of this run.")
    if run.steps[step].candidates[candidate].fate == "withheld":
        raise InputError("A withheld candidate cannot be continued.")
    chosen = _rechosen(run.steps[: step + 1], candidate, "viewer", run.settings)
    with closing(engine.run(run.prompt, run.settings, [*run.steps[:step], chosen])) as runs:
        yield from ((lane, branch) for branch in runs)


def _rechosen(steps: tuple[Step, ...], chosen: int | None, by: Chooser, settings: Settings) -> Step:
    """The last of `steps`, with another choice."""
    *before, last = steps
    remaining = settings.new_tokens - len(kept_tokens(before))
    previous = before[-1] if before else None
    parent = None if chosen is None else last.candidates[chosen].parent
    lead = "".join(chunk.text for chunk in chunks_to(before, parent))
    return Step.of(last.candidates, chosen, previous, last.seed, remaining, by, lead=lead)
