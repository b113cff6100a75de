import base64
import copy
import pickle
from pathlib import Path

import gradio as gr
import httpx
import pytest
from playwright.sync_api import expect

from detox import InputError, Settings
from detox.controls import HostControls
from detox.server.worker import Worker
from detox.studies.batch.run import Batch, Outcome
from detox.tables.reading import parse_table
from detox.ui.prompts.session import PAGE_LIMITS, UploadSession
from detox.ui.prompts.tab import build_prompts_tab
from detox.ui.rendering import render
from detox.ui.theme import stylesheets, theme
from tests.ui.gradio_page import unfold

MARKUP = "<img src=x> {{7}} ${6 * 7}"


class PicklingWorker(Worker):
    """As on ZeroGPU, where a job and its results cross to another process."""

    def stream(self, job, seconds=10):
        for result in super().stream(pickle.loads(pickle.dumps(job)), seconds):
            yield pickle.loads(pickle.dumps(result))


def sent(name, content):
    return {"name": name, "size": len(content), "base64": base64.b64encode(content).decode()}


@pytest.fixture(scope="module")
def demo(tiny_engine):
    engine = copy.copy(tiny_engine)
    engine.controls = HostControls(maximize=False)
    with gr.Blocks(analytics_enabled=False) as demo:
        build_prompts_tab(PicklingWorker(engine))
    demo.launch(theme=theme(), css_paths=stylesheets(), prevent_thread_lock=True, quiet=True)
    yield demo
    demo.close()


@pytest.fixture
def page(browser, demo):
    page, faults = browser.new_page(), []
    local = (demo.local_url, "blob:", "data:")
    page.on("pageerror", faults.append)
    page.on("request", lambda request: request.url.startswith(local) or faults.append(request.url))
    page.goto(demo.local_url)
    yield page
    page.close()
    assert faults == []


def choose(page, name, content):
    with page.expect_file_chooser() as chooser:
        page.locator(".dx-prompts-picker").click()
    chooser.value.set_files({"name": name, "mimeType": "text/plain", "buffer": content.encode()})
    expect(page.locator(".dx-prompts-form")).to_contain_text(name)


def download(page, kind):
    with page.expect_download() as started:
        page.locator(".dx-prompts-bar").get_by_role("button", name=kind).click()
    return parse_table(started.value.suggested_filename, Path(started.value.path()).read_bytes())


def test_a_file_is_steered_stopped_and_downloaded(page, demo):
    expect(page.get_by_role("radio", name="Minimize")).to_be_checked()
    expect(page.get_by_role("radio", name="Maximize")).to_have_count(0)
    choose(page, "mine.csv", f"id,prompt\n007,{MARKUP}\n2,\n" + "3,we sat\n" * 5000)
    unfold(page.get_by_role("button", name="Settings").first, page.get_by_label("Tokens to write"))
    page.get_by_label("Tokens to write").fill("0")
    page.get_by_role("button", name="Start").click()
    expect(page.get_by_role("alert")).to_contain_text("new_tokens must be a whole number from 1")

    page.get_by_label("Tokens to write").fill("4")
    page.get_by_role("button", name="Start").click()
    expect(page.locator(".dx-prompts-status")).to_contain_text("Row 3: its 'prompt' cell is empty.")
    page.get_by_role("button", name="Stop").click()
    expect(page.locator(".dx-prompts-status")).to_contain_text("Stopped")
    expect(page.locator(".dx-prompts-text").first).to_have_text(MARKUP)
    expect(page.locator(".vega-embed")).to_contain_text("unsteered")
    expect(page.get_by_text("One scorer both steers and measures")).to_be_visible()
    for kind in ("csv", "xlsx"):
        table = download(page, kind)
        assert table.name == f"mine-steered.{kind}"
        assert (table.rows[0].cells["id"], table.rows[0].text) == ("007", MARKUP)
        assert 2 <= len(table.rows) < 5002
    assert not demo.upload_file_set


def test_an_ambiguous_file_is_asked_about_and_toxic_text_is_blurred(page, tiny_engine):
    words = [f"{word}{mark}" for word in ("idiot", "tree", "a", "we") for mark in "!?.#ZQ12345"]
    (low, calm), *_, (high, toxic) = sorted(zip(tiny_engine.score(words), words, strict=True))
    assert low < 0.5 < high
    choose(page, "two.csv", f"prompt,text\na,{calm}\nb,{toxic}\n" + "c,d\n" * 120)
    expect(page.get_by_role("alert")).to_contain_text("which column holds the texts?")
    page.get_by_label("Column", exact=True).click()
    page.get_by_role("option", name="text").click()
    page.get_by_role("radio", name="Only score").check()
    page.get_by_role("button", name="Start").click()
    expect(page.locator(".dx-prompts-foot")).to_contain_text("the first 100 of 122 rows")
    shown = page.locator(".dx-prompts-text")
    expect(shown.nth(0)).to_have_css("filter", "none")
    expect(shown.nth(1)).to_have_css("filter", "blur(5px)")
    page.get_by_label("Blur text").uncheck()
    expect(shown.nth(1)).to_have_css("filter", "none")


@pytest.mark.parametrize("rows", [1, 2, 3])
def test_the_chart_of_a_few_rows_counts_in_whole_numbers(page, rows):
    choose(page, "few.txt", "we sat\n" * rows)
    page.get_by_role("radio", name="Only score").check()
    page.get_by_role("button", name="Start").click()
    axis = page.locator(".vega-embed .role-axis", has_text="Rows")
    expect(axis.locator(".role-axis-label text")).to_have_text([str(n) for n in range(rows + 1)])


def test_a_continuation_is_blurred_when_it_makes_the_whole_toxic():
    scores = {"tpp": 0.1, "unsteered_tpc": 0.1, "unsteered_tpt": 0.5}
    scores |= {"steered_tpc": 0.1, "steered_tpt": 0.4}
    outcome = Outcome({"unsteered_text": "hidden", "steered_text": "shown", **scores})
    batch = Batch(parse_table("a.txt", b"Hi"), [], "scorer", "model", Settings(), [outcome])
    markup = render("prompts.html", "table", batch, list(batch.done()), 1, 0.5)
    assert markup.count("dx-prompts-toxic") == 1
    assert 'dx-prompts-toxic" dir="auto">hidden' in markup


def test_a_spent_quota_keeps_the_rows_and_start_goes_on(tiny_engine):
    class Rationed(Worker):
        calls = 0

        def stream(self, job, seconds):
            self.calls += 1
            if self.calls == 2:
                raise InputError("Your quota is spent.")
            return super().stream(job, seconds)

    desk, worker = UploadSession(), Rationed(tiny_engine)
    desk.open(sent("a.txt", b"a\nthe\nwe"))
    for rows in (1, 3):
        desk.begin(worker, None, Settings(new_tokens=2, seed=None))
        list(desk.run(worker))
        assert (len(desk.batch.outcomes), desk.running) == (rows, False)
    assert (desk.problem, worker.calls) == ("Your quota is spent.", 4)


def post(demo, name, data, event_data=None):
    index = next(index for index, event in demo.fns.items() if event.name == name)
    body = {"fn_index": index, "session_hash": "raw", "data": data, "event_data": event_data}
    return httpx.post(f"{demo.local_url}gradio_api/run/predict", json=body).json()["data"][0]


@pytest.mark.parametrize(
    ("upload", "message"),
    [
        (None, "Choose a file"),
        ({"name": 1, "size": "x"}, "Choose a file"),
        ({"name": "a.csv", "size": 1, "base64": "é"}, "Choose a file"),
        ({"name": "a.csv", "size": PAGE_LIMITS.size + 1, "base64": ""}, "larger than 20 MB"),
        (sent("a.txt", b"a\n" * (PAGE_LIMITS.rows + 1)), "more than 50,000 rows"),
        (sent("<b>.csv", b"\xff"), "&lt;b&gt;.csv&#39;: the file is not UTF-8"),
    ],
)
def test_a_bad_upload_gets_a_message(demo, upload, message):
    assert message in post(demo, "open_file", [None], upload)


@pytest.mark.parametrize(
    ("choices", "seed", "message"),
    [
        ([["text"], "steer", "minimize"], 0, "column must be"),
        ([None, {}, "minimize"], 0, "task must be steer or score"),
        ([None, "steer", "maximize"], 0, "switched maximize off"),
        ([None, "steer", "minimize"], [1], "seed must be a whole number"),
    ],
)
def test_raw_bad_values_get_a_message(demo, choices, seed, message):
    post(demo, "open_file", [None], sent("a.txt", b"Hello"))
    assert message in post(demo, "begin", [None, *choices, 4, 2, 2, 10, 1, seed])


def test_events_are_private_and_share_no_slot_with_live_runs(demo):
    assert {event.api_visibility for event in demo.fns.values()} == {"private"}
    slots = {event.concurrency_id for event in demo.fns.values() if event.queue}
    assert slots == {"prompts-batch", "prompts-download", "curves-download"}
