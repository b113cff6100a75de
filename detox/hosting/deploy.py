"""Carry out a plan on the hub."""

import warnings

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi, SpaceHardware

from detox.hosting.hub import ExistingSpace, trying_to
from detox.hosting.plan import Plan
from detox.hosting.spacefile import NEVER, PASSWORD


def publish(hub: HfApi, plan: Plan, existing: ExistingSpace | None) -> None:
    """Guards go up before the code, and whatever costs or exposes comes after it.

    So a failure midway starts no bill, and leaves no new code running without its guards.
    """
    space = plan.space
    new_visibility = (
        plan.visibility if existing and existing.visibility != plan.visibility else None
    )
    no_new_bill = "The hardware was not changed. Deploy again to finish."

    if existing is None:
        with trying_to(f"create {space}"):
            _create(hub, plan)
    if new_visibility == "private":
        with trying_to(f"make {space} private", "Nothing was changed."):
            hub.update_repo_settings(space, repo_type="space", private=True)
    with trying_to(f"set the variables of {space}", no_new_bill, secret=plan.password):
        _set_variables(hub, plan, existing)
    with trying_to(f"upload to {space}", no_new_bill):
        _upload(hub, plan, existing)
    with trying_to(f"unset variables of {space}", no_new_bill):
        for name in plan.stale_variables(existing):
            hub.delete_space_variable(space, name)
    with trying_to(f"move {space} to {plan.spacefile.hardware}", "The files are uploaded."):
        _set_hardware(hub, plan, existing)
    if new_visibility == "public":
        with trying_to(f"make {space} public", "It is deployed, hardware included."):
            hub.update_repo_settings(space, repo_type="space", private=False)


def _create(hub: HfApi, plan: Plan) -> None:
    hub.create_repo(
        plan.space,
        repo_type="space",
        space_sdk="gradio",
        private=plan.visibility != "public",
        # A free account may create a Gradio Space only on ZeroGPU, so that cannot wait.
        space_hardware=None if plan.spacefile.paid else SpaceHardware(plan.spacefile.hardware),
    )


def _set_variables(hub: HfApi, plan: Plan, existing: ExistingSpace | None) -> None:
    if plan.password:
        hub.add_space_secret(plan.space, PASSWORD, plan.password)
    for name, value in plan.spacefile.variables.items():
        # Every change restarts the Space, so send only real ones.
        if existing is None or existing.variables.get(name) != value:
            hub.add_space_variable(plan.space, name, value)


def _upload(hub: HfApi, plan: Plan, existing: ExistingSpace | None) -> None:
    """One commit, so the Space has all of the old files or all of the new."""
    additions = [CommitOperationAdd(name, path) for name, path in plan.files.items()]
    removals = [CommitOperationDelete(name) for name in plan.stale_files(existing)]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "It seems that you are about to commit a data file")
        hub.create_commit(
            plan.space, [*removals, *additions], repo_type="space", commit_message="Deploy detox"
        )


def _set_hardware(hub: HfApi, plan: Plan, existing: ExistingSpace | None) -> None:
    wanted = plan.spacefile
    if existing is None:
        differs = wanted.paid
    else:
        sleeps_as_wanted = wanted.sleep_time in (None, existing.sleep_time or NEVER)
        differs = existing.hardware != wanted.hardware or not sleeps_as_wanted
    if differs:
        hub.request_space_hardware(
            plan.space, SpaceHardware(wanted.hardware), sleep_time=wanted.sleep_time
        )
