"""`detox deploy`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from detox.errors import InputError


def deploy(
    space: Annotated[str, typer.Argument(metavar="OWNER/NAME", help="The Space's name.")],
    folder: Annotated[Path, typer.Option(help="The checkout that holds the Spacefile.")] = Path(),
    public: Annotated[
        bool | None,
        typer.Option(
            "--public/--private",
            help="With neither, a new Space is private and an existing one stays as it is.",
        ),
    ] = None,
    set_password: Annotated[
        bool, typer.Option("--set-password", help="Store $DETOX_PASSWORD as the Space's secret.")
    ] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Agree to paid hardware.")] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check and print the plan; contact nothing.")
    ] = False,
) -> None:
    """Publish the app as a Hugging Face Space, as the Spacefile describes it."""
    from detox.hosting.deploy import publish
    from detox.hosting.hub import connect, look_up
    from detox.hosting.plan import Plan

    plan = Plan.of(space, folder, public=public, set_password=set_password)
    if dry_run:
        typer.echo(plan.describe_dry_run())
        return
    hub = connect()
    existing = look_up(hub, space)
    typer.echo(plan.describe(existing))
    if plan.spacefile.paid and not yes:
        _agree_to_pay(plan.spacefile.hardware)
    publish(hub, plan, existing)
    typer.echo(f"Deployed. The Space builds at {hub.endpoint}/spaces/{space}")


def _agree_to_pay(hardware: str) -> None:
    if not sys.stdin.isatty():
        raise InputError(
            f"{hardware} is paid hardware, and there is no terminal to ask on. Add --yes to agree."
        )
    if not typer.confirm(f"{hardware} is billed while the Space runs. Go on?"):
        raise InputError("Nothing was changed: paid hardware needs a yes.")
