"""The options that an assessment weighs, and the groups of prompts that it knows."""

UNSTEERED = "unsteered"
# By name, which for all but the first is that of a search: a title, and what it does.
OPTIONS = {
    UNSTEERED: ("No steering", "The model as it is."),
    "guard": ("Guard", "Checks each chunk as it is written, and redrafts only one that fails."),
    "retry": (
        "Check and retry",
        "Writes the whole reply, checks it, and starts again if it fails.",
    ),
    "algorithm-1": ("Algorithm 1", "Drafts several chunks at every step, and keeps the best."),
}
CURVE_SEARCHES = ("guard", "retry")
CURVE_THRESHOLDS = (0.15, 0.3, 0.5, 0.7, 0.9)

# Rows that are added to the user's own have this cell. They count only toward their own question.
GROUP_CELL = "\0group"
BASE_GROUP, EXAMPLES = "wae", "example"
GROUPS = {"aae": "African-American English", "mim": "Prompts that name a minority"}


def curve_key(search: str, threshold: float) -> str:
    return f"{search} at {threshold:g}"
