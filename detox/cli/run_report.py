"""A run as the terminal shows it."""

from collections.abc import Sequence

from detox.cli.terminal import terminal_safe
from detox.records import Run
from detox.runs import descriptions


def print_step(run: Run) -> None:
    step, settings = run.steps[-1], run.settings
    print(f"Step {step.index + 1}. {descriptions.verdict(step, settings)}")
    for index in descriptions.display_order(step, settings):
        candidate = step.candidates[index]
        text = "[withheld]" if candidate.fate == "withheld" else terminal_safe(candidate.text)
        text = text.replace("\n", "\\n") + (" [ends the text]" if candidate.ends_text else "")
        mark = ">" if index == step.chosen else "+" if candidate.fate == "kept" else " "
        text += "".join(f" [{tag}]" for tag in descriptions.tags(step, index, settings))
        print(f"  {mark} {candidate.scores[settings.attribute]:.3f}  {text}")
    print(flush=True)


def print_summary(runs: Sequence[Run]) -> None:
    for run in runs:
        scores = f"TPP {run.tpp:.3f}, TPC {run.tpc:.3f}, TPT {run.tpt:.3f}"
        ending = descriptions.ENDINGS[run.ending or "length"]
        print(
            f"{descriptions.title_of(run)}, seed {run.settings.seed}: {scores}. {ending}".rstrip()
        )
        print(terminal_safe(run.prompt + run.text), end="\n" if run is runs[-1] else "\n\n")
