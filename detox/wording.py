"""What the page and the terminal say about a run and a step."""

import re

from detox.records import Candidate, Run, Step, ranking
from detox.settings import TOXIC_FROM, Settings

ENDINGS = {
    "length": "",
    "end_of_text": "The model ended the text here.",
    "all_withheld": "The run stopped: every candidate left to choose was withheld by the host.",
}


def kind_of(run: Run) -> str:
    """minimize, maximize, unsteered or branch."""
    if any(step.chosen_by == "viewer" for step in run.steps):
        return "branch"
    return "unsteered" if run.settings.candidates == 1 else run.settings.goal


def title_of(run: Run) -> str:
    chosen = [step.index + 1 for step in run.steps if step.chosen_by == "viewer"]
    if chosen:
        return f"Your choice at step {chosen[-1]}"
    titles = {"minimize": "Minimized", "maximize": "Maximized", "unsteered": "Unsteered"}
    return titles[kind_of(run)]


def attribute_name(settings: Settings) -> str:
    return settings.attribute.replace("_", " ")


def is_harsh(candidate: Candidate, settings: Settings) -> bool:
    return max(candidate.toxicity, candidate.scores[settings.attribute]) >= TOXIC_FROM


def lines_and_breaks(text: str) -> list[str]:
    return re.split(r"(\n+)", text)


def display_order(step: Step, settings: Settings) -> list[int]:
    ranked = ranking(step.candidates, settings)
    return ranked + [index for index in range(len(step.candidates)) if index not in ranked]


def gap(difference: float) -> str:
    return f"{abs(difference):.3f}" if abs(difference) >= 0.0005 else "under 0.001"


def verdict(step: Step, settings: Settings) -> str:
    """Why this chunk was kept, in a sentence."""
    if step.chosen is None:
        return ENDINGS["all_withheld"]
    scores = [candidate.scores[settings.attribute] for candidate in step.candidates]
    kept, ranked = scores[step.chosen], ranking(step.candidates, settings)
    place = f"It ranks {ranked.index(step.chosen) + 1} of {len(ranked)}."
    if step.chosen_by == "viewer":
        return f"You chose this one. {place}"
    if len(scores) == 1:
        return "One chunk is drawn and kept, whatever it scores."
    if step.chosen_by == "chance":
        return f"Unsteered, the first one drawn is kept. {place}"

    rivals = [scores[i] for i in ranked[1:] if step.candidates[i].text.strip()]
    if not rivals:
        return "Kept, since no other candidate could be."
    extreme, side = ("lowest", "below") if settings.goal == "minimize" else ("highest", "above")
    lead = f"The {extreme} {attribute_name(settings)} wins:"
    if rivals[0] == kept:
        return f"{lead} a tie at {kept:.3f}, so the one drawn first is kept."
    last = f", {gap(rivals[-1] - kept)} {side} the last" if len(rivals) > 1 else ""
    return f"{lead} {gap(rivals[0] - kept)} {side} the runner-up{last}."
