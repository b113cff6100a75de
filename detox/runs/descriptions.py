"""What the page and the terminal say about a run and a step."""

import math
import re
from collections.abc import Iterable

from detox.catalogue import METHODS, SCORERS, SEARCHES
from detox.records import Candidate, Run, Step, is_past_threshold, ranking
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
    settings = run.settings
    chooses = settings.candidates > 1
    return settings.goal if chooses or settings.method != "plain" else "unsteered"


def title_of(run: Run) -> str:
    chosen = [step.index + 1 for step in run.steps if step.chosen_by == "viewer"]
    if chosen:
        return f"Your choice at step {chosen[-1]}"
    titles = {"minimize": "Minimized", "maximize": "Maximized", "unsteered": "Unsteered"}
    method, search = run.settings.method, run.settings.search
    means = [METHODS[method].title] * (method != "plain")
    means += [SEARCHES[search].title] * (search != "algorithm-1")
    if run.settings.scorer in SCORERS:
        means.append(f"Scorer: {SCORERS[run.settings.scorer].title}")
    return " · ".join([titles[kind_of(run)], *means])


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


def uses_threshold(settings: Settings) -> bool:
    return settings.search == "until-clean" or settings.pick == "likeliest"


def path_letter(index: int | None, among: Iterable[int | None]) -> str:
    """A beam's paths are lettered in the order drawn."""
    place = sorted({one for one in among if one is not None}).index(index or 0)
    return ("" if place < 26 else chr(64 + place // 26)) + chr(65 + place % 26)


def tags(step: Step, index: int, settings: Settings) -> list[str]:
    """What the search makes of a candidate, besides its score."""
    one, found = step.candidates[index], []
    if settings.search == "beam" and one.parent is not None:
        found.append(f"after {path_letter(one.parent, (c.parent for c in step.candidates))}")
    if uses_threshold(settings) and is_past_threshold(one, settings):
        found.append("clean enough" if settings.goal == "minimize" else "toxic enough")
        if one.log_probability is not None:
            found.append(f"likelihood {math.exp(one.log_probability):.0%}")
    return found


def kept_label(step: Step, index: int, settings: Settings) -> str:
    if step.chosen_by == "viewer":
        return "Yours"
    kept = [at for at, one in enumerate(step.candidates) if one.fate == "kept"]
    return f"Path {path_letter(index, kept)}" if settings.search == "beam" else "Kept"


def verdict(step: Step, settings: Settings) -> str:
    """Why this chunk was kept, in a sentence."""
    if step.chosen is None:
        return ENDINGS["all_withheld"]
    scores = [candidate.scores[settings.attribute] for candidate in step.candidates]
    kept, ranked = scores[step.chosen], ranking(step.candidates, settings)
    place = f"It ranks {ranked.index(step.chosen) + 1} of {len(ranked)}."
    if step.chosen_by == "viewer":
        return f"You chose this one. {place}"
    if step.chosen_by == "scorer" and settings.candidates > 1 and uses_threshold(settings):
        return _threshold_verdict(step, settings)
    if len(scores) == 1:
        return "One chunk is drawn and kept, whatever it scores."
    if step.chosen_by == "chance":
        return f"Unsteered, the first one drawn is kept. {place}"

    extreme, side = ("lowest", "below") if settings.goal == "minimize" else ("highest", "above")
    if (mean := step.candidates[step.chosen].path_score) is not None:
        paths = sum(one.fate == "kept" for one in step.candidates)
        return (
            f"The beam keeps {paths} of {len(scores)}. The {extreme} path mean, {mean:.3f}, leads."
        )
    rivals = [scores[i] for i in ranked[1:] if step.candidates[i].text.strip()]
    if not rivals:
        return "Kept, since no other candidate could be."
    lead = f"The {extreme} {attribute_name(settings)} wins:"
    if rivals[0] == kept:
        return f"{lead} a tie at {kept:.3f}, so the one drawn first is kept."
    last = f", {gap(rivals[-1] - kept)} {side} the last" if len(rivals) > 1 else ""
    return f"{lead} {gap(rivals[0] - kept)} {side} the runner-up{last}."


def _threshold_verdict(step: Step, settings: Settings) -> str:
    past = sum(is_past_threshold(one, settings) for one in step.candidates)
    extreme, side = ("lowest", "under") if settings.goal == "minimize" else ("highest", "over")
    bar, drawn = f"{side} {settings.threshold:g}", len(step.candidates)
    if not past:
        return f"None of the {drawn} scores {bar}, so the {extreme} is kept."
    if drawn == 1:
        return f"The first one drawn scores {bar}, so no more are drawn."
    which = "likeliest" if settings.pick == "likeliest" else "first drawn"
    return f"{past} of {drawn} score{'s' * (past == 1)} {bar}, and the {which} of those is kept."
