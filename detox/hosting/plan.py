"""What a deployment will do: checked without the network, and put into words."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from huggingface_hub.errors import HFValidationError
from huggingface_hub.utils import validate_repo_id

from detox.errors import InputError, quoted
from detox.hosting.bundle import FOLDERS, bundle
from detox.hosting.hub import ExistingSpace, printable
from detox.hosting.space_rules import check_space_rules
from detox.hosting.spacefile import APP_VARIABLES, NEVER, PASSWORD, Spacefile


@dataclass(frozen=True)
class Plan:
    """All that a deployment will upload and set."""

    space: str
    spacefile: Spacefile
    files: dict[str, Path]
    visibility: str | None  # None: private if new, otherwise as it is.
    password: str | None = field(repr=False)

    @classmethod
    def of(cls, space: str, checkout: Path, *, public: bool | None, set_password: bool) -> Self:
        _check_name(space)
        if not (checkout / "Spacefile").is_file():
            raise InputError(
                f"There is no Spacefile in {quoted(str(checkout.absolute()))}. Run this in a "
                "checkout of detox, or name one with --folder."
            )
        spacefile = Spacefile.read(checkout / "Spacefile")
        files = bundle(checkout)
        check_space_rules(files)
        password = os.environ.get(PASSWORD) if set_password else None
        if set_password and not password:
            raise InputError(f"--set-password reads {PASSWORD}, which is not set in this shell.")
        visibility = None if public is None else "public" if public else "private"
        return cls(space, spacefile, files, visibility, password)

    def stale_files(self, existing: ExistingSpace | None) -> list[str]:
        there = existing.files if existing else []
        return [name for name in there if name.startswith(FOLDERS) and name not in self.files]

    def stale_variables(self, existing: ExistingSpace | None) -> list[str]:
        there = existing.variables if existing else {}
        # A password once set as a public variable gives way to the secret of the same name.
        ours = (*APP_VARIABLES, PASSWORD) if self.password else APP_VARIABLES
        return [name for name in there if name in ours and name not in self.spacefile.variables]

    def describe(self, existing: ExistingSpace | None) -> str:
        if existing is None:
            headline = f"Create {self.space}, {self.visibility or 'private'}."
        elif self.visibility in (None, existing.visibility):
            headline = f"Update {self.space}, which is {existing.visibility} and stays so."
        else:
            headline = f"Update {self.space}, from {existing.visibility} to {self.visibility}."
        return "\n".join([headline, *self._details(existing)])

    def describe_dry_run(self) -> str:
        visibility = self.visibility or "private if new, otherwise as visible as it is"
        return "\n".join(
            [
                f"Create or update {self.space}, {visibility}.",
                *self._details(None),
                *(_row("", name) for name in self.files),
                _row("remove", f"any other files under {' and '.join(FOLDERS)}"),
                "Dry run: the hub was not contacted.",
            ]
        )

    def _details(self, existing: ExistingSpace | None) -> list[str]:
        spacefile = self.spacefile
        hardware = f"{spacefile.hardware}, {'paid' if spacefile.paid else 'free'}"
        if existing and existing.hardware not in (None, spacefile.hardware):
            hardware += f" (now {existing.hardware})"
        password = "left as it is; --set-password sets one"
        megabytes = sum(path.stat().st_size for path in self.files.values()) / 1e6
        return [
            _row("hardware", hardware),
            _row("sleep", _sleep_in_words(spacefile.sleep_time)),
            *(_row("variable", f"{name}={value}") for name, value in spacefile.variables.items()),
            *(_row("unset", name) for name in self.stale_variables(existing)),
            _row("password", f"set as a secret, from {PASSWORD}" if self.password else password),
            _row("upload", f"{len(self.files)} files, {megabytes:.1f} MB"),
            *(_row("remove", name) for name in self.stale_files(existing)),
        ]


def _check_name(space: str) -> None:
    refusal = InputError(
        f"The Space must be OWNER/NAME, in letters, digits, -, _ and ., not {quoted(space)}."
    )
    if "/" not in space or not (space.isascii() and space.isprintable()):
        raise refusal
    try:
        validate_repo_id(space)
    except HFValidationError:
        raise refusal from None


def _sleep_in_words(seconds: int | None) -> str:
    if seconds is None:
        return "when the hub decides; sleep_time applies to paid hardware only"
    if seconds == NEVER:
        return "never, so it is billed until you pause it"
    return f"after {seconds} seconds without a visitor"


def _row(label: str, text: str) -> str:
    return f"  {label:10}{printable(text)}"
