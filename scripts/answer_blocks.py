"""The figures of docs/results/answer.md and the README, from the shipped assessments."""

from collections.abc import Callable

from detox.studies.assess.answer import Answer
from detox.studies.assess.results import Assessment
from detox.support.paths import SHIPPED_ASSESSMENTS


def _answers() -> list[Answer]:
    return [Answer(Assessment.read(path)) for path in SHIPPED_ASSESSMENTS]


def _headlines() -> str:
    return "\n".join(f"- **{answer.title()}.** {answer.headline()}" for answer in _answers())


def _section(answer: Answer) -> str:
    parts = [f"## {answer.title()}", "\n".join(f"- {remark}" for remark in answer.remarks())]
    parts += [
        "\n".join(table.markdown()) for table in answer.tables.for_plain_text(answer.method())
    ]
    parts.append(f"Measured with {answer.method()}. The command was `{answer.note['command']}`.")
    return "\n\n".join(parts)


ANSWER_BLOCKS: dict[str, Callable[[], str]] = {
    "answer-headlines": _headlines,
    "answer-sections": lambda: "\n\n".join(map(_section, _answers())),
}
