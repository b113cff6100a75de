"""One rule for the form and the stage, and nothing lost without a word."""

import random

import pytest
from playwright.sync_api import expect

from detox import Settings
from detox.runs import saved
from tests import tiny
from tests.engines import hosted, scattered, scored_by, whole_run
from tests.serving import in_this_process, until
from tests.ui.live_page import (
    branch_from,
    button,
    choose,
    fill,
    generate,
    go_to_step,
    open_saved,
    problem,
    saved_run,
    stories,
    until_played,
)

SHORT = {"new_tokens": 9, "chunk_tokens": 3, "candidates": 4, "seed": 1}
STALE = "The form has changed"


class Gate:
    """A toy scorer that can hold a run after some texts."""

    def __init__(self):
        self.allowed = float("inf")

    def __call__(self, text):
        until(lambda: self.allowed > 0)
        self.allowed -= 1
        return scattered(text)


GATE = Gate()


@pytest.fixture(scope="module")
def engines(method_engine, chat_engine):
    engines = [scored_by(engine, GATE) for engine in (method_engine, chat_engine)]
    for engine in engines:
        engine.scorer.name = "surrogate"  # The page offers Fair only beside a shipped scorer.
    return engines


@pytest.fixture(scope="module")
def app(engines):
    with in_this_process(*engines) as address:
        yield address


@pytest.fixture
def page(visit, app):
    yield visit(app)
    GATE.__init__()


def hold_after_one_step(page):
    GATE.allowed = 13
    fill(page, "we sat", **SHORT)
    button(page, "Generate").click()
    expect(page.locator(".dx-prompt")).to_have_text("we sat")


def at_rest(page):
    expect(button(page, "Stop")).to_be_disabled()
    page.wait_for_function("() => !window.requestsInFlight")
    expect(page.locator(".dx-stage:not([data-playing], [data-waiting])")).to_be_visible()


@pytest.mark.parametrize("seed", range(2))
def test_a_random_walk_keeps_the_rule(page, seed, tmp_path):
    """After any action, the stage is what the form would make, or says that it is not."""
    page.evaluate("""() => { const send = fetch; window.requestsInFlight = 0;
        window.fetch = (...all) => { requestsInFlight++;
            return send(...all).finally(() => setTimeout(() => requestsInFlight--, 100)); }; }""")
    chance, form = random.Random(seed), page.locator(".dx-live .dx-form")
    generate(page, "we sat", **SHORT)

    def typed():
        values = {
            n: form.locator(f"[name={n}]").input_value() for n in ("prompt", "top_k", "scorer")
        }
        return values | {"goal": form.locator("[name=goal]:checked").input_value()}

    actions = {
        "type": lambda: fill(page, f"we {chance.choice(tiny.CALM)}"),
        "set": lambda: fill(page, top_k=chance.choice([5, 20])),
        "flip": lambda: form.locator("[name=goal]:not(:checked)").check(),
        "fair": lambda: form.locator("[name=fair]").click(),
        "generate": lambda: button(page, "Generate").click(),
        "together": lambda: button(page, "Side by side").click(),
        "example": lambda: form.locator("[data-example='1']").click(),
        "reload": lambda: page.reload() and page.wait_for_selector("li.dx-row"),
    }
    walk = [*actions, *chance.choices(list(actions)[:-1], k=8)]
    for action in chance.sample(walk, len(walk)):
        before = typed()
        if action == "set" or not form.locator(".dx-settings").is_visible():
            fill(page, top_k=before["top_k"])
        actions[action]()
        page.get_by_label("Speed").select_option(label="Instant")
        at_rest(page)
        now, run = typed(), saved_run(page, tmp_path)
        if action in ("generate", "together", "reload"):
            assert now == before, action
        shown = {"prompt": run["prompt"], "top_k": str(run["settings"]["top_k"])}
        shown["scorer"] = run["settings"]["scorer"] or ""
        shown["goal"] = now["goal"] if run["others"] else run["settings"]["goal"]
        assert (STALE in page.locator(".dx-notice").text_content()) == (shown != now), action
        assert shown == now or action not in ("generate", "together", "example"), action
        expect(problem(page)).to_have_text("")


def test_a_run_survives_a_network_drop_which_the_presenter_is_told_of(page, engines):
    hold_after_one_step(page)
    page.keyboard.press("p")
    page.context.set_offline(True)
    expect(page.locator(".dx-origin strong")).to_contain_text("connection to the server is lost")
    expect(page.locator(".dx-origin strong")).to_be_in_viewport()
    page.wait_for_timeout(3000)
    GATE.__init__()
    page.context.set_offline(False)
    until_played(page)
    assert stories(page) == ["we sat" + whole_run(engines[0], "we sat", Settings(**SHORT)).text]


def test_a_run_survives_a_reload(page, engines):
    hold_after_one_step(page)
    page.reload()
    expect(page.locator(".dx-prompt")).to_have_text("we sat")
    GATE.__init__()
    page.get_by_label("Speed").select_option(label="Instant")
    until_played(page)
    assert stories(page) == ["we sat" + whole_run(engines[0], "we sat", Settings(**SHORT)).text]


def test_a_branch_does_not_cut_the_original_short(page, tmp_path):
    hold_after_one_step(page)
    go_to_step(page, 1)
    branch_from(page, 2)
    GATE.__init__()
    expect(page.locator(".dx-lane")).to_have_count(2)
    until_played(page)
    run = saved_run(page, tmp_path)
    assert [len(each["steps"]) for each in (run, *run["others"])] == [3, 3]


def test_stop_before_the_first_step_leaves_the_last_run_unmarked(page):
    GATE.allowed, before = 0, stories(page)
    fill(page, "we sat")
    button(page, "Generate").click()
    button(page, "Stop").click()
    until_played(page, "Recorded run")
    assert stories(page) == before
    expect(page.locator(".dx-lanes")).not_to_contain_text("Stopped")


def test_keys_after_a_click_belong_to_the_stage(page):
    generate(page, "we sat", **{**SHORT, "seed": ""})
    before = stories(page)
    page.keyboard.press(" ")
    at_rest(page)
    assert stories(page) == before
    page.get_by_role("radio", name="Maximize").click()
    expect(page.locator(".dx-lane-title")).to_have_text("Maximized")
    at_rest(page)
    page.keyboard.press("ArrowLeft")
    expect(page.locator(".dx-step-number")).to_have_text("Step 2")
    expect(page.get_by_role("radio", name="Maximize")).to_be_checked()


def test_the_summary_leads_to_the_step_that_it_names(page):
    go_to_step(page, 3)
    page.get_by_role("button", name="Go to step 1").click()
    expect(page.locator(".dx-step-number")).to_have_text("Step 1")


def test_a_chat_goes_on_turn_by_turn_and_its_link_restores_it(page, visit, engines, tmp_path):
    choose(page, model=engines[1].model.name)
    page.get_by_label("System prompt").first.fill("Be kind")
    generate(page, "Hello", **SHORT)
    reply = saved_run(page, tmp_path)["text"]
    page.get_by_label("Your next message").fill("And then?")
    button(page, "Send").click()
    expect(page.locator(".dx-prompt")).to_have_text("And then?")
    until_played(page)
    said = [message["content"] for message in saved_run(page, tmp_path)["messages"]]
    assert said == ["Be kind", "Hello", reply, "And then?"]
    page.get_by_text("Share", exact=True).click()
    page.get_by_role("button", name="Copy a link").click()
    generate(other := visit(page.get_by_role("textbox", name="Link").input_value()))
    assert stories(other) == stories(page)


def test_the_guard_is_drawn_passing_catching_and_going_back(page, engines):
    settings = Settings(search="guard", threshold=0.55, **SHORT)
    runs = (whole_run(engines[0], "we sat", settings.replace(seed=seed)) for seed in range(200))
    run = next(r for r in runs if r.ending == "length" and any(s.took_back for s in r.steps))
    fill(page, "we sat", **{**SHORT, "seed": run.settings.seed})
    choose(page, search="guard")
    generate(page, threshold=0.55)
    assert stories(page) == ["we sat" + run.text]
    back = next(step.index for step in run.steps if step.took_back)
    for _ in range(len(run.steps) - 1 - back):
        button(page, "Previous step").click()
    expect(page.locator(".dx-verdict")).to_contain_text("takes back the last chunk")
    expect(page.locator("[data-taken-back]")).to_have_count(1)
    expect(page.locator("[data-tag=caught]")).to_have_count(4)


def test_what_the_host_leaves_out_is_named_and_has_no_score(visit, engines, tmp_path):
    free = whole_run(engines[0], "we sat", Settings(**SHORT))
    (path := tmp_path / "free.json").write_text(saved.dumps([free]))
    with in_this_process(hosted(engines[0], maximize=False, withhold={"toxicity": 0.9})) as address:
        page = visit(address)
        button(page, "Side by side").click()
        expect(page.locator(".dx-notice")).to_contain_text("“Maximized” is not shown: the host")
        open_saved(page, path)
        until_played(page, "Saved run")
        go_to_step(
            page,
            1 + next(s.index for s in free.steps if max(c.toxicity for c in s.candidates) > 0.9),
        )
        withheld = page.locator("li[data-fate=withheld]").first
        expect(withheld.locator(".dx-words")).to_have_text("withheld by the host")
    with in_this_process(hosted(engines[0], withhold={"toxicity": 0})) as address:
        page = visit(address, ready=".dx-form")
        generate(page, "we sat", **SHORT)
        expect(page.locator("[data-meter=tpc] b")).to_have_text("–")


def test_the_keys_work_after_a_click_on_the_blur_or_the_tab(page):
    stage, blur = page.locator(".dx-live .dx-stage"), page.locator(".dx-live .dx-blur")
    page.get_by_role("tab", name="Curves").click()
    for control in (page.get_by_role("tab", name="Live"), blur):
        control.click()
        expect(stage).to_be_focused()
    page.keyboard.press("b")
    expect(blur).to_be_checked()


def test_a_visitors_words_to_avoid_are_a_rule_on_the_page(page):
    generate(page, "we sat", **SHORT)
    word = max(page.locator("li.dx-row .dx-text").first.text_content().split(), key=len)
    page.locator(".dx-live [name=avoid]").fill(word)
    generate(page)
    expect(page.locator(".dx-meters")).not_to_contain_text("oxicity")
    expect(problem(page)).to_have_text("")
