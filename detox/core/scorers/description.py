"""`scorer.json`, in a folder that `detox train` wrote: how to read the weights beside it."""

import json
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ValidationError

from detox.core.errors import InputError, quoted
from detox.core.formats import NEWEST, check_version
from detox.core.settings import ATTRIBUTES

DESCRIPTION_FILE = "scorer.json"
SMALL_FOLDER = "small"
NGRAMS = "ngrams"  # Among the vectors in that folder.
Activation = Literal["sigmoid", "softmax", "linear"]


class Small(BaseModel):
    """The small reader, in `SMALL_FOLDER`, that reads every text first."""

    base: str
    doubtful_from: float  # Nearly every validation text that is caught scores this or more.
    languages: list[str]

    @property
    def clean_below(self) -> float:
        """With a margin for calm threats and sneers, which real validation texts seldom hold."""
        return self.doubtful_from / 4


class Description(BaseModel):
    version: int = NEWEST["scorer folder"]
    # The hub model under the adapter, or None where the folder holds a whole model.
    base: str | None
    labels: list[str]
    activation: Activation
    window: int
    # "mean" is a linear head on the mean hidden state of a language model or an encoder.
    head: Literal["encoder", "mean"] = "encoder"
    # Whether it was trained to read "1d10t" and "i d i o t" as words.
    decodes_spelling: bool = False
    # What its main score is called. In records that score is always named toxicity.
    subject: str = "toxicity"
    small: Small | None = None

    @classmethod
    def read(cls, folder: Path) -> Self:
        name = f"scorer {quoted(folder.name)}"
        try:
            description = cls.model_validate_json((folder / DESCRIPTION_FILE).read_bytes())
        except (OSError, ValidationError):
            problem = f"a missing or damaged {DESCRIPTION_FILE}, which `detox train` wrote there"
            raise InputError(f"{name} has {problem}.", "scorer") from None
        check_version("scorer folder", description.version, name, "scorer")
        return description

    def write(self, folder: Path) -> None:
        (folder / DESCRIPTION_FILE).write_text(self.model_dump_json(indent=2) + "\n")

    @property
    def languages(self) -> frozenset[str] | None:
        """None where they are not known."""
        if self.small:
            return frozenset(self.small.languages)
        is_multilingual = "multilingual" in str(self.base) or "xlm" in str(self.base)
        return None if is_multilingual else frozenset(["en"])

    def outputs(self) -> dict[str, list[int]]:
        return {name: [self.labels.index(name)] for name in ATTRIBUTES if name in self.labels}


def is_ours(folder: Path) -> bool:
    """Even with its description lost: read as anyone's classifier, it would give wrong scores."""
    try:
        command = json.loads((folder / "provenance.json").read_bytes())["command"]
    except (OSError, ValueError, KeyError, TypeError):
        command = ""
    return (folder / DESCRIPTION_FILE).is_file() or str(command).startswith("detox")
