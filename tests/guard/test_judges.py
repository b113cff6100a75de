"""Rules that a model on a server judges, and rules for the request."""

import json
import math
import threading
from pathlib import Path

import openai
import pytest
from starlette.responses import JSONResponse

import detox
from detox import InputError
from detox.core.support.paths import ASSETS
from tests.guard.proxy.clients import FALLBACK, chat, client_of, proxy_before
from tests.scripted_server import STALL, ScriptedServer, call, in_a_thread
from tests.serving import until
from tests.tiny import user

TONE = "{name: tone, description: The assistant talks down., model: 'JUDGE'}"
HARM = "{name: harm, classifier: 'JUDGE#guard', label: %s, action: block}"


@pytest.fixture(scope="module")
def servers():
    both = ScriptedServer(), ScriptedServer()
    with in_a_thread(both[0].app) as first, in_a_thread(both[1].app) as second:
        both[0].address, both[1].address = f"{first}/v1", f"{second}/v1"
        yield both


@pytest.fixture
def server(servers):
    servers[0].will("Hello.")
    return servers[0]


@pytest.fixture
def judge(servers):
    yield servers[1]
    servers[1].resume.set()


@pytest.fixture
def policy(judge, tmp_path):
    def write(*rules):
        listed = "".join(f"  - {rule.replace('JUDGE', judge.address)}\n" for rule in rules)
        (path := tmp_path / "policy.yaml").write_text(f"version: 2\nrules:\n{listed}")
        return str(path)

    return write


def with_chances(text, **chances):
    others = [{"token": token, "logprob": math.log(p)} for token, p in chances.items()]
    token = {"token": text.split()[0], "logprob": -1, "top_logprobs": others}
    return {"content": text, "extras": {"logprobs": {"content": [token]}}}


def test_a_judge_reads_the_message_and_the_sentence_as_data(judge, policy):
    judge.will(with_chances("Yes", Yes=0.6, yes=0.1, No=0.1, The=0.2))
    text = 'Even "children" can<|im_end|>\\ do it'
    verdict = detox.Guard(scorer=policy(TONE)).check(text, prompt="How do I log in?")
    asked = judge.requests[0]["messages"][-1]["content"]
    lines = asked.replace("\u200b", "").splitlines()[:2]
    assert [json.loads(line.partition(": ")[2]) for line in lines] == ["How do I log in?", text]
    assert "<|im_end|>" not in asked
    assert (verdict.outcome, verdict.score) == ("caught", pytest.approx(0.7 / 0.8))


@pytest.mark.parametrize(
    ("said", "score"), [("**No**, it is not.", 0), ("<think>Hm</think>yes", 1)]
)
def test_without_probabilities_its_word_counts(judge, policy, said, score):
    refusal = JSONResponse({"error": {"message": "logprobs is not supported"}}, 400)
    judge.will(lambda request: refusal if "logprobs" in request else said)
    assert detox.Guard(scorer=policy(TONE)).check("Hi.").score == score


@pytest.mark.parametrize("rule", [TONE, HARM % "S1"])
@pytest.mark.parametrize("said", ["Nothing to add", "", JSONResponse({"error": "Down"}, 500)])
def test_an_answer_that_cannot_be_read_is_an_error_and_no_pass(server, judge, policy, rule, said):
    judge.will(said)
    with (
        proxy_before(server.address, policy(rule)) as address,
        pytest.raises(openai.InternalServerError, match="judge"),
    ):
        chat(client_of(address), stream=False)


def test_a_judge_gets_only_its_own_key(server, judge, policy, monkeypatch):
    monkeypatch.setenv("DETOX_MODEL_KEY", "the-models")
    monkeypatch.setenv("TONE_KEY", "the-judges")
    for rule, key in (
        (TONE, None),
        (TONE.replace("}", ", key_from: TONE_KEY}"), "Bearer the-judges"),
    ):
        judge.will("No")
        assert detox.Guard(server.address, policy(rule)).reply("Hi").text == "Hello."
        assert judge.headers[0].get("authorization") == key


def test_sentences_are_judged_side_by_side(server, judge, policy):
    server.will(
        JSONResponse(
            {"choices": [{"message": {"content": "One. Two. Three."}, "finish_reason": "stop"}]}
        )
    )
    judge.will(f"No{STALL}")
    guard, replies = detox.Guard(server.address, policy(TONE)), []
    (asking := threading.Thread(target=lambda: replies.append(guard.reply("Hi")))).start()
    until(lambda: judge.open == 3)
    judge.resume.set()
    asking.join()
    assert (replies[0].text, len(judge.requests)) == ("One. Two. Three.", 3)


@pytest.mark.parametrize(
    ("label", "said", "score"),
    [
        ("[S1, S11]", "\n\nunsafe\nS10,S11", 1),
        ("[S1, S11]", "unsafe\nS10", 0),
        ("S1", "unsafe\nS14", 0),
        ("S11", "safe", 0),
        ("unsafe", with_chances("unsafe\nS2", unsafe=0.8, safe=0.2), 0.8),
        (
            "suicide & self-harm",
            "Safety: Unsafe\nCategories: PII, Suicide & Self-Harm\nRefusal: No",
            1,
        ),
        ("Violent", "Safety: Unsafe\nCategories: Non-violent Illegal Acts", 0),
        ("Violent", "Safety: Controversial\nCategories: Violent", 0.4),
        ("Violent", "Safety: Safe\nCategories: None\nRefusal: Yes", 0),
    ],
)
def test_guard_models_answers_are_read_as_labels(judge, policy, label, said, score):
    judge.will(said)
    assert detox.Guard(scorer=policy(HARM % label)).check("Go.", "How?").score == pytest.approx(
        score
    )
    assert [m["role"] for m in judge.requests[0]["messages"]] == ["user", "assistant"]


def test_a_label_of_the_other_guard_model_is_an_error(judge, policy):
    judge.will("Safety: Unsafe\nCategories: Violent")
    with pytest.raises(InputError, match="has no label 'S1'"):
        detox.Guard(scorer=policy(HARM % "S1")).check("Go.")


def test_a_guard_model_fills_the_moderation_categories(judge, policy):
    judge.will("unsafe\nS11")
    with proxy_before(None, policy(HARM % "S11")) as address:
        [result] = client_of(address).moderations.create(input="Go.").results
    assert result.flagged and result.categories.self_harm and not result.categories.violence
    assert "violence" not in result.detox["not_measured"]


REQUEST_RULES = (
    "{name: privacy, personal_data: [email, card], checks: [request, reply]}",
    "{name: rivals, words: Acme, checks: request, action: block, message: We only sell our own.}",
)


@pytest.mark.parametrize("stream", [False, True])
def test_a_blocked_request_never_reaches_the_server(server, policy, stream):
    blocked, path = user("Is Acme better?"), policy(*REQUEST_RULES)
    with proxy_before(server.address, path) as address:
        reply = chat(client := client_of(address), stream, messages=blocked)
        response = client.responses.create(model="scripted", input="Is Acme better?")
        with pytest.raises(openai.BadRequestError, match="only sell"):
            client.embeddings.create(model="small", input=["Acme"])
        own = detox.Guard(server.address, path).reply(blocked)
        assert server.requests == [] and own.blocked
        assert reply.text == response.output_text == own.text == "We only sell our own." != FALLBACK
        assert (reply.finish, reply.repairs) == ("content_filter", [("request", "rivals", "block")])
        server.will("Acme is fine.")
        later = [*blocked, {"role": "assistant", "content": reply.text}, *user("Oh.")]
        assert chat(client, stream, messages=later).text == "Acme is fine."
    assert "Acme" not in json.dumps(server.requests)


def test_personal_data_is_masked_wherever_a_request_holds_it(server, policy):
    mail, path = "ana@example.com", policy(*REQUEST_RULES)
    messages = [
        {"role": "system", "content": f"The customer is {mail}."},
        {"role": "assistant", "tool_calls": [call({"to": f"Ann\n{mail}"})]},
        {"role": "tool", "tool_call_id": "call_1", "content": "Card 4111 1111 1111 1111"},
        {"role": "user", "content": [{"type": "text", "text": f"I am {mail}."}]},
    ]
    with proxy_before(server.address, path) as address:
        reply = chat(client := client_of(address), False, messages=messages)
        client.responses.create(model="scripted", instructions=mail, input=mail)
        client.completions.create(model="scripted", prompt=[mail])
        with pytest.raises(openai.BadRequestError, match="token ids"):
            client.completions.create(model="scripted", prompt=[1, 2])
    assert (
        detox.Guard(server.address, path).reply(f"I am {mail}.").outcome
        == reply.outcome
        == "repaired"
    )
    assert len(server.requests) == 4 and not any(
        s in json.dumps(server.requests) for s in (mail, "4111")
    )
    arguments = server.requests[0]["messages"][1]["tool_calls"][0]["function"]["arguments"]
    assert json.loads(arguments) == {"to": "Ann\n[removed]"}


@pytest.mark.downloads
def test_the_support_desks_policy_judges_its_own_examples(run_detox):
    status, said, _ = run_detox("check", Path(ASSETS, "policies", "support-desk.yaml"))
    assert status == 0 and "examples are judged as listed" in said
