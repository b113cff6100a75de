"""The recorded runs that the page opens on."""

from dataclasses import dataclass

from detox.controls import HostControls
from detox.records import Run
from detox.runs import saved
from detox.runs.withholding import why_not_shown
from detox.support.paths import ASSETS
from detox.ui.wording.runs import RunDescription

_TAGS = {"failure": "A failure", "chat": "Chat"}


@dataclass(frozen=True)
class Example:
    """One prompt's runs by kind: minimize, unsteered, maximize. Its file's name gives `tag`."""

    runs: dict[str, Run]
    tag: str

    @property
    def first(self) -> Run:
        return self.runs["minimize"]


def load_examples(controls: HostControls, has_a_chat_model: bool) -> list[Example]:
    """Those whose minimized run the host allows, and could make again."""
    examples = []
    for path in sorted((ASSETS / "examples").glob("*.json")):
        runs = {RunDescription(run).kind: run for run in saved.read(path)}
        example = Example(runs, _TAGS.get(path.stem.rpartition("-")[2], ""))
        if not why_not_shown(example.first, controls) and (
            has_a_chat_model or not example.first.messages
        ):
            examples.append(example)
    return examples
