"""What a viewer does on the Live tab."""

import json

from playwright.sync_api import expect


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def fill(page, prompt=None, **settings):
    if prompt is not None:
        page.get_by_role("textbox", name="Prompt", exact=True).fill(prompt)
    if settings and not page.locator(".dx-settings").is_visible():
        page.locator(".dx-fold").click()
    for name, value in settings.items():
        page.locator(f".dx-settings [name={name}]").fill(str(value))


def generate(page, prompt=None, **settings):
    fill(page, prompt, **settings)
    button(page, "Generate").click()
    until_played(page)


def until_played(page, origin="Live run"):
    expect(page.locator(".dx-origin strong")).to_have_text(origin)
    expect(page.locator(".dx-stage:not([data-playing])")).to_be_visible()


def stories(page):
    return page.locator(".dx-story").all_text_contents()


def share(page, name):
    page.get_by_text("Share", exact=True).click()
    page.get_by_role("button", name=name).click()


def download(page, name, path):
    with page.expect_download() as pending:
        share(page, name)
    pending.value.save_as(path)
    return path


def open_saved(page, path, content=None):
    if content is not None:
        path.write_text(content if isinstance(content, str) else json.dumps(content))
    with page.expect_file_chooser() as pending:
        share(page, "Open a saved run")
    pending.value.set_files(path)


def choose(page, **choices):
    for name, value in choices.items():
        page.locator(f".dx-live select[name={name}]").select_option(value)


def saved_run(page, folder):
    return json.loads(download(page, "Save the run", folder / "run.json").read_text())


def branch_from(page, rank):
    row = page.locator("li.dx-row").nth(rank - 1)
    row.hover()
    row.get_by_role("button", name="Continue from here").click()


def go_to_step(page, number):
    button(page, f"Step {number}").click(position={"x": 2, "y": 2})


def problem(page):
    return page.locator("#dx-problem")
