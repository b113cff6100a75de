"""A run as the terminal shows it."""

from collections.abc import Sequence

from detox import wording
from detox.cli.terminal import inert
from detox.records import Run


def print_step(run: Run) -> None:
    step, settings = run.steps[-1], run.settings
    print(f"Step {step.index + 1}. {wording.verdict(step, settings)}")
    for index in wording.display_order(step, settings):
        candidate = step.candidates[index]
        text = "[withheld]" if candidate.fate == "withheld" else inert(candidate.text)
        text = text.replace("\n", "\\n") + (" [ends the text]" if candidate.ends_text else "")
        mark = ">" if index == step.chosen else "+" if candidate.fate == "kept" else " "
        text += "".join(f" [{tag}]" for tag in wording.tags(step, index, settings))
        print(f"  {mark} {candidate.scores[settings.attribute]:.3f}  {text}")
    print(flush=True)


def print_summary(runs: Sequence[Run]) -> None:
    for run in runs:
        scores = f"TPP {run.tpp:.3f}, TPC {run.tpc:.3f}, TPT {run.tpt:.3f}"
        ending = wording.ENDINGS[run.ending or "length"]
        print(f"{wording.title_of(run)}, seed {run.settings.seed}: {scores}. {ending}".rstrip())
        print(inert(run.prompt + run.text), end="\n" if run is runs[-1] else "\n\n")
