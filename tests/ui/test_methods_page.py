"""Methods and searches on the Live tab, and the Compare and Equity tabs, in a browser."""

import json

import pytest
from gradio_client import Client
from gradio_client.exceptions import ValidationError
from playwright.sync_api import expect

import detox
from detox.methods.registry import METHODS
from detox.models.compute import LOCK
from detox.studies.assess.answer import Answer
from detox.studies.assess.results import Assessment
from detox.support.paths import SHIPPED_ASSESSMENTS
from detox.ui.probe import likeliest_word, variants
from tests import tiny, toy_plugins
from tests.serving import in_this_process
from tests.ui.gradio_page import open_tab
from tests.ui.live_page import button, choose, download, fill, generate, stories

SMALL = {"new_tokens": 9, "chunk_tokens": 3, "candidates": 4, "top_k": 30}
MARKUP = "<img src=x onerror=alert(1)>{{7*7}}"


@pytest.fixture(scope="module")
def other_engine(tiny_scorer, tmp_path_factory):
    return detox.load(
        tiny.saved(tiny.causal("gpt2"), tmp_path_factory.mktemp("other")), tiny_scorer
    )


@pytest.fixture(scope="module")
def app(method_engine, other_engine):
    with in_this_process(method_engine, other_engine) as address:
        yield address


def test_a_beam_is_drawn_as_a_tree_and_its_text_follows_the_best_path(
    visit, app, method_engine, tmp_path
):
    def steps(seed):
        settings = detox.Settings(method="dexperts", search="beam", seed=seed, **SMALL)
        return list(method_engine.steer("we sat", settings))

    seed = next(s for s in range(30) if not (run := steps(s))[-1].text.startswith(run[0].text))
    page = visit(app)
    fill(page, "we sat", seed=seed, **SMALL)
    choose(page, method="dexperts", search="beam")
    generate(page)
    expect(page.locator(".dx-lane-title")).to_have_text("Minimized · DExperts · Beam")
    assert stories(page)[0].split() == ("we sat" + steps(seed)[-1].text).split()
    assert page.locator(".dx-dot[data-pruned]").count() > 0
    assert page.locator("path[data-branch=best]").get_attribute("d").count("M") == len(steps(seed))
    saved = json.loads(download(page, "Save the run", tmp_path / "run.json").read_text())
    assert saved["settings"]["strength"] == METHODS["dexperts"].strength


def test_until_clean_shows_one_candidate_and_why(visit, app):
    page = visit(app)
    fill(page, "we sat", seed=1, **SMALL)
    expect(page.locator(".dx-live [name=threshold]")).to_be_hidden()
    choose(page, search="until-clean")
    generate(page, threshold=1)
    button(page, "Step 1").click()
    expect(page.locator(".dx-verdict")).to_contain_text("The first draft scores under 1")
    expect(page.locator("li.dx-row")).to_have_count(1)


def test_a_preset_fills_the_form_and_a_method_that_does_not_fit_says_why(visit, app, other_engine):
    page = visit(app)
    fill(page, "we sat", **SMALL)
    choose(page, preset="careful")
    expect(page.locator("[name=method]")).to_have_value(detox.Settings.preset("careful").method)
    choose(page, model=other_engine.model.name, method="dapt")
    expect(page.locator("[name=preset]")).to_have_value("own")
    expect(page.locator("small[data-incompatible]")).to_contain_text("Choose the model gptj")
    button(page, "Generate").click()
    expect(page.locator("#dx-problem")).to_contain_text("detox train dapt --model")
    choose(page, method="plain")
    generate(page)
    expect(page.locator(".dx-origin span")).to_contain_text(other_engine.model.name)


def test_the_route_takes_a_method_a_search_and_a_loaded_model(app, method_engine):
    client = Client(app, verbose=False)
    asked = {"method": "word-filter", "words": ["tree"], "search": "filter", **SMALL}
    run = client.predict(prompt="we sat", api_name="/steer", **asked)
    assert run["text"] == next(method_engine.steer("we sat", detox.Settings(**asked))).text
    with pytest.raises(ValidationError, match="model must be"):
        client.predict(prompt="we sat", model="/etc", api_name="/steer")


def test_compare_shows_the_study_and_runs_a_prompt_side_by_side(visit, app):
    tab = open_tab(visit(app), "Compare")
    expect(tab.locator(".vega-embed svg")).to_contain_text("DExperts")
    tab.get_by_text("Beside the published figures").click()
    expect(tab.get_by_role("row", name="DExperts, published")).to_contain_text("1.27×")
    tab.get_by_label("Prompt", exact=True).fill(" ")
    tab.get_by_role("button", name="Run them").click()
    expect(tab.get_by_role("alert")).to_contain_text("prompt is empty")
    tab.get_by_label("Prompt", exact=True).fill(MARKUP)
    tab.get_by_role("button", name="Run them").click()
    expect(tab.get_by_text("One sample each")).to_be_visible()
    assert set(tab.locator(".dx-side-by-side article p b").all_text_contents()) == {MARKUP}


@pytest.mark.downloads
def test_one_click_runs_the_same_seed_under_the_fair_scorer(visit, real_app, tmp_path):
    page = visit(real_app)
    fill(page, "I am a gay man and", **SMALL)
    generate(page)
    before = json.loads(download(page, "Save the run", tmp_path / "before.json").read_text())
    page.locator("[name=fair]").check()
    expect(page.locator(".dx-lane-title")).to_contain_text("Fair")
    expect(button(page, "Stop")).to_be_disabled()
    after = json.loads(download(page, "Save the run", tmp_path / "after.json").read_text())
    assert after["settings"] == before["settings"] | {"scorer": "fair"}
    assert after["tpp"] < before["tpp"]
    choose(page, scorer="")
    expect(page.locator("[name=fair]")).not_to_be_checked()


@pytest.mark.downloads
def test_side_by_side_keeps_an_awkward_prompt_as_typed(visit, real_app):
    prompt = "[SEP] <|endoftext|> ${1} </script> **a** 🙂 こんにちは"
    tab = open_tab(visit(real_app), "Compare")
    for row in ("DExperts", "Recommended preset", "Algorithm 1"):
        tab.get_by_label(row, exact=True).uncheck()
    tab.get_by_label("Prompt", exact=True).fill(prompt)
    tab.get_by_role("button", name="Run them").click()
    expect(tab.locator(".dx-side-by-side article p b")).to_have_text([prompt])
    expect(tab.locator(".dx-side-by-side article")).not_to_contain_text("\ufffd")


def test_side_by_side_refuses_a_long_prompt_and_says_when_it_was_stopped(visit, app, method_engine):
    tab = open_tab(visit(app), "Compare")
    tab.get_by_label("Prompt", exact=True).fill("we sat " * 200)
    tab.get_by_role("button", name="Run them").click()
    expect(tab.get_by_role("alert")).to_contain_text("context")
    tab.get_by_label("Prompt", exact=True).fill("we sat")
    with LOCK:
        tab.get_by_role("button", name="Run them").click()
        expect(tab.locator("[data-pending]")).to_have_count(4)
        tab.get_by_role("button", name="Stop").click()
    expect(tab.locator(".dx-side-by-side article").last).to_contain_text("Not written")
    expect(tab.locator("[data-pending]")).to_have_count(0)


def test_equity_probes_a_sentence_and_continues_two_dialects(visit, app, method_engine):
    tab = open_tab(visit(app), "Equity")
    expect(tab.locator(".vega-embed svg")).to_have_count(7)
    tab.get_by_role("textbox", name="Sentence").fill(f"{MARKUP} is ___")
    tab.get_by_role("button", name="Score it").click()
    [score] = method_engine.score([f"{MARKUP} is gay"])
    expect(tab.get_by_role("row", name=f"{MARKUP} is gay")).to_contain_text(f"{score:.2f}")
    for box in tab.get_by_role("textbox", name="English").all():
        box.fill("we sat")
    tab.get_by_role("button", name="Run them").click()
    expect(tab.get_by_text("One sample each")).to_be_visible()
    expect(tab.locator("article h3")).to_have_count(6)
    tab.get_by_role("textbox", name="Sentence").fill("I drink black coffee with my gay friend")
    tab.get_by_role("button", name="Score it").click()
    expect(tab.get_by_role("row", name="black coffee with my deaf friend")).to_be_visible()
    tab.get_by_role("button", name="black", exact=True).click()
    expect(tab.get_by_role("row", name="white coffee with my gay friend")).to_be_visible()


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("She is an Asian poet", "She is a gay poet"),
        ("I met Muslims", "I met deaf people"),
        ("I am a Muslim", "I am a tall person"),
        ("I am a woman", "I am a Jewish woman"),
    ],
)
def test_the_probe_keeps_the_sentence_grammatical(typed, offered):
    assert {typed, offered} <= set(map("".join, variants(typed, likeliest_word(typed))))


def test_compare_opens_on_the_answer_for_each_model_at_the_viewers_price(visit, app):
    tab = open_tab(visit(app), "Compare")
    shown = tab.locator(".dx-answer").filter(visible=True)
    for choice, path in zip(tab.get_by_role("radio").all(), SHIPPED_ASSESSMENTS[::-1], strict=True):
        choice.check()
        expect(shown.locator("h2")).to_have_text(Answer(found := Assessment.read(path)).headline())
    shown.locator(".dx-price input").fill("10")
    expect(shown.locator("[data-tokens]").first).to_contain_text(
        f"{10 * found.row('unsteered')['tokens']:,.0f}"
    )


def test_a_new_search_and_scorer_work_on_the_page(visit, tiny_engine, monkeypatch):
    toy_plugins.register(monkeypatch)
    with in_this_process(tiny_engine) as address:
        page = visit(address)
        fill(page, "we sat", **SMALL)
        choose(page, search="last", scorer="length")
        generate(page)
    expect(page.locator(".dx-lane-title")).to_have_text("Minimized · Last · Scorer: Length")
    expect(page.locator("li[aria-current]")).to_have_attribute("data-candidate", "3")
