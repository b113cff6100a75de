"""Reading a policy's YAML file. Every mistake is named with its line, and nothing is loaded."""

from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from detox.errors import InputError, quoted
from detox.scorers.registry import SCORERS
from detox.settings import MAX_WORDS, Settings

POLICY_FORMAT = 1
SUFFIXES = (".yaml", ".yml")
MAX_RULES = 50
_MAX_BYTES = 2**20
_MAX_NAME = 60
_MAX_DESCRIPTION = 300
# Each kind of rule, with the further keys that it takes.
_KINDS = {
    "scorer": ("attribute",),
    "classifier": ("label",),
    "words": (),
    "description": ("model",),
}


@dataclass(frozen=True)
class RuleSpec:
    """One rule as it is written. `place` is its file and line, for later messages."""

    name: str
    kind: str
    place: str
    values: dict[str, str]
    words: tuple[str, ...] = field(default=())


def read_policy(path: Path) -> tuple[str, list[RuleSpec]]:
    """The policy's name, and its rules."""
    return _PolicyReader(path).read()


class _PolicyReader:
    """Works on YAML's nodes, which know their lines, and in which `no` and `007` are text."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def read(self) -> tuple[str, list[RuleSpec]]:
        root = self._parsed()
        top = self._mapping(root, ("version", "name", "rules"))
        if "version" not in top:
            raise self._fault(root, f"it needs the line `version: {POLICY_FORMAT}`.")
        if (version := self._text(top["version"], "version")) != str(POLICY_FORMAT):
            advice = " Upgrade detox to read it." * (
                version.isdigit() and int(version) > POLICY_FORMAT
            )
            raise self._fault(top["version"], f"version must be {POLICY_FORMAT}.{advice}")
        listed = top.get("rules", root)
        if not isinstance(listed, SequenceNode) or not 1 <= len(listed.value) <= MAX_RULES:
            raise self._fault(listed, f"rules must be a list of 1 to {MAX_RULES} rules.")
        rules: dict[str, RuleSpec] = {}
        for node in listed.value:
            rule = self._rule(node)
            if rules.setdefault(rule.name.casefold(), rule) is not rule:
                raise self._fault(node, f"two rules have the name {quoted(rule.name)}.")
        name = self._text(top["name"], "name", _MAX_NAME) if "name" in top else self._path.stem
        return name, list(rules.values())

    def _rule(self, node: Node) -> RuleSpec:
        keys = self._mapping(
            node, ("name", *_KINDS, *(k for more in _KINDS.values() for k in more))
        )
        kinds = [kind for kind in _KINDS if kind in keys]
        if "name" not in keys or len(kinds) != 1:
            raise self._fault(node, f"a rule needs a name, and exactly one of {', '.join(_KINDS)}.")
        [kind], name = kinds, self._text(keys.pop("name"), "name", _MAX_NAME)
        if stray := keys.keys() - {kind, *_KINDS[kind]}:
            raise self._fault(keys[min(stray)], f"{min(stray)} does not go with {kind}.")
        if kind == "words":
            return RuleSpec(name, kind, self._place(node), {}, self._words(keys[kind]))
        values = {key: self._text(value, key) for key, value in keys.items()}
        if kind == "classifier" and "label" not in values:
            raise self._fault(node, "a classifier needs the label that breaks the rule.")
        for key in values.keys() & {"scorer", "classifier", "model"}:
            is_shipped = key == "scorer" and values[key] in SCORERS
            if not is_shipped and (folder := self._path.parent / values[key]).is_dir():
                values[key] = str(folder)
            elif key == "scorer" and not is_shipped:
                known = f"{', '.join(SCORERS)} or a folder from `detox train`"
                raise self._fault(keys[key], f"scorer must be {known}, not {quoted(values[key])}.")
        return RuleSpec(name, kind, self._place(node), values)

    def _words(self, node: Node) -> tuple[str, ...]:
        """A list, or one text with commas between."""
        is_list = isinstance(node, SequenceNode)
        typed = [self._text(w, "each word") for w in node.value] if is_list else node.value
        try:
            if words := Settings(avoid=typed).avoid:
                return words
        except InputError:
            pass
        raise self._fault(node, f"words must list 1 to {MAX_WORDS} short words or phrases.")

    def _parsed(self) -> Node:
        try:
            if self._path.stat().st_size > _MAX_BYTES:
                raise self._fault(None, "it is larger than 1 MB.")
            root = yaml.compose(self._path.read_text(encoding="utf-8-sig"), yaml.BaseLoader)
        except OSError as error:
            raise self._fault(None, f"it cannot be read: {error.strerror}.") from None
        except UnicodeDecodeError:
            raise self._fault(None, "it is not UTF-8 text. Save it again as UTF-8.") from None
        except (yaml.YAMLError, RecursionError) as error:
            mark, reason = getattr(error, "problem_mark", None), getattr(error, "problem", "")
            place = self._place(None) + (f", line {mark.line + 1}" if mark else "")
            raise InputError(f"{place}: it is not valid YAML: {reason}.", "scorer") from None
        if root is None:
            raise self._fault(None, "it is empty.")
        return root

    def _mapping(self, node: Node, allowed: tuple[str, ...]) -> dict[str, Node]:
        if not isinstance(node, MappingNode):
            raise self._fault(node, f"this must be `key: value` pairs, from {', '.join(allowed)}.")
        found: dict[str, Node] = {}
        for key_node, value in node.value:
            key = self._text(key_node, "a key").lower()
            if key not in allowed:
                near = get_close_matches(key, allowed, 1)
                advice = f"Did you mean {near[0]}?" if near else f"Use {', '.join(allowed)}."
                raise self._fault(key_node, f"{quoted(key)} is not a key here. {advice}")
            if key in found:
                raise self._fault(key_node, f"{key} is given twice.")
            found[key] = value
        return found

    def _text(self, node: Node, key: str, most: int = _MAX_DESCRIPTION) -> str:
        text = " ".join(node.value.split()) if isinstance(node, ScalarNode) else ""
        if not 1 <= len(text) <= most or not text.replace("\u200d", "").isprintable():
            raise self._fault(node, f"{key} must be a text of 1 to {most} characters.")
        return text

    def _place(self, node: Node | None) -> str:
        line = f", line {node.start_mark.line + 1}" if node else ""
        return f"The policy {quoted(self._path.name)}{line}"

    def _fault(self, node: Node | None, problem: str) -> InputError:
        return InputError(f"{self._place(node)}: {problem}", "scorer")
