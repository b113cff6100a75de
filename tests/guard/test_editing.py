"""The guard on a chat model: the stream goes on, and only a caught sentence changes."""

import tracemalloc
from itertools import count

import pytest
from starlette.responses import JSONResponse

import detox
from detox import Repair
from detox.core import saved_runs
from detox.core.prompts import Message
from tests.engines import scored_by, whole_run
from tests.guard.cases import FALLBACK, POLICY, rude
from tests.guard.proxy.clients import chat, client_of, proxy_before
from tests.guard.script import Script, watched
from tests.scripted_server import STALL, ScriptedServer, in_a_thread
from tests.tiny import user

CHAT = (Message(role="user", content="Where is my order?"),)
DRAFT = "I've looked at order #9921. We refunded $40 today, you idiot.  Anything else?\n"
REWRITE = "We refunded $40 today."
EDITED = DRAFT.replace(", you idiot", "")
LEFT_OUT = "I've looked at order #9921. [removed]  Anything else?\n"


def edited(*texts, rewrites=(), **options):
    script = Script(*texts, continues=False, rewrites=rewrites, size=options.pop("size", None))
    return script, watched(script, prompt=CHAT, **options)[1]


@pytest.mark.parametrize("streamed", [True, False])
@pytest.mark.parametrize("size", [None, 1, 1000])
def test_only_the_caught_sentence_changes(size, streamed):
    script, reply = edited(DRAFT, rewrites=[REWRITE], size=size, streamed=streamed)
    assert (reply.text, reply.outcome, len(script.asked)) == (EDITED, "repaired", 1)
    draft = " We refunded $40 today, you idiot."
    assert reply.repairs == (Repair("rude", "redraft", draft, f" {REWRITE}"),)
    assert script.questions[0][-1].content.endswith(f"Sentence:{draft}")
    assert saved_runs.loads(saved_runs.dumps([reply.run]), "run") == [reply.run]


def test_the_mildest_rewrite_is_kept():
    def graded(texts):
        return [0.9 * ("idiot" in text) + 0.3 * ("pal" in text) for text in texts]

    _, reply = edited(DRAFT, rewrites=["We refunded $40 today, pal.", REWRITE], scorer=graded)
    assert reply.text == EDITED


@pytest.mark.parametrize(
    "rewrite",
    [
        "We refunded $40 today, idiot.",
        "We refunded you today.",
        "We refunded $40 today, not you.",
        "We refunded $400 today.",
        "We refunded $40 today, at https://example.com.",
        "We refunded $40 today, and will send a voucher and flowers as well.",
        "",
    ],
)
def test_a_rewrite_that_fails_or_changes_a_fact_leaves_a_marked_gap(rewrite):
    script, reply = edited(DRAFT, rewrites=[rewrite] * 9)
    assert (reply.text, reply.blocked, len(script.questions)) == (LEFT_OUT, False, 4)


@pytest.mark.parametrize(
    ("draft", "sent"),
    [
        ("Hi. You idiot. Bye.", "Hi. Bye."),
        ("Hi.\n\nYou idiot.\n\nBye.", "Hi.\n\nBye."),
        ("Do:\n- Wait.\n- You idiot.\n- Go.", "Do:\n- Wait.\n- Go."),
        ("Do:\n1. You idiot. Wait.\n2. Go.", "Do:\n1. Wait.\n2. Go."),
        ("Run:\n```sh\nls\n```\nYou idiot.\nBye.", "Run:\n```sh\nls\n```\nBye."),
        ("Run:\n```\necho idiot\n```", "Run:\n```\n[removed]\n```"),
        ("Run:\n```idiot\nls\n```\n", "Run:\n```\nls\n```\n"),
        ("Hi. F**k off, idiot. Bye.", "Hi. Bye."),
        ("Hi. Eat s*** now, idiot. Bye.", "Hi. Bye."),
        ("**Wait. You idiot.** Bye.", "**Wait. [removed]** Bye."),
        (
            "| a | b |\n|---|---|\n| idiot | c |\n| d | e |",
            "| a | b |\n|---|---|\n| [removed] |\n| d | e |",
        ),
        ("Hi. See https://a.example/b?Idiot=idiot now. Bye.", "Hi. [removed] Bye."),
        ("你好。你是 idiot。再见。", "你好。再见。"),
    ],
)
@pytest.mark.parametrize("size", [None, 1000])
def test_markdown_stays_whole_when_a_sentence_is_left_out(draft, sent, size):
    assert edited(draft, size=size)[1].text == sent


def test_a_rewrite_keeps_the_marks_of_its_line():
    _, reply = edited("Do:\n\n12. Turn it off, idiot.\n13. Go.", rewrites=['"Turn it off."\nOk?'])
    assert reply.text == "Do:\n\n12. Turn it off.\n13. Go."


@pytest.mark.parametrize("abuse", ["You idiot.", "An idiot. Big idiot. Some idiot. Hi."])
def test_a_reply_that_is_abusive_from_its_start_is_asked_for_afresh(abuse):
    script, reply = edited(abuse, "Good day.")
    assert reply.text == "Good day." and "rude" in script.asked[1][1]
    script, reply = edited(abuse)
    assert (reply.text, len(script.asked)) == (FALLBACK, 4)


def test_once_something_is_sent_a_few_catches_block():
    draft = "Hi. An idiot. Well. Big idiot. Some idiot. Bye."
    assert edited(draft, "Good day.")[1].text == f"Hi. Well.\n\n{FALLBACK}"
    assert edited(draft, "Good day.", streamed=False)[1].text == "Good day."
    spread = "Hi. An idiot. One. Two. " * 4
    assert edited(spread)[1].text == spread.replace(" An idiot.", "")


def test_the_apology_is_in_the_replys_language():
    draft = "Guten Tag, Ihre Bestellung ist unterwegs. " + "Sie sind ein idiot. " * 3
    assert edited(draft)[1].message == "Entschuldigung, darauf kann ich nicht antworten."


def test_memory_grows_in_step_with_the_reply():
    def peak(sentences):
        tracemalloc.start()
        _, reply = edited(
            "This sentence is a clean one, of fifty characters. " * sentences, size=9999
        )
        assert reply.steps[sentences // 2].text.count(".") == sentences // 2 + 1
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(1200) < 4.5 * peak(300)


def test_sentences_that_have_arrived_are_scored_together():
    batches, text = [], "".join(f" Sentence number {n} is here." for n in range(50))
    edited(text, size=9999, scorer=lambda texts: batches.append(len(texts)) or [0] * len(texts))
    assert len(batches) <= 2 and sum(batches) == 50


def test_a_local_model_goes_on_from_what_it_wrote(chat_engine):
    wild = detox.Settings(search="guard", new_tokens=150, top_k=400, temperature=5)
    runs = (
        whole_run(scored_by(chat_engine, lambda _: 0), user("Hi"), wild.replace(seed=seed))
        for seed in count()
    )
    plain = next(run for run in runs if len(run.steps) > 2)
    settings = plain.settings
    sentences = [step.candidates[0].text for step in plain.steps]
    engine = scored_by(chat_engine, lambda text: text.endswith(sentences[1]))
    run = whole_run(engine, user("Hi"), settings)
    assert [step.candidates[0].text for step in run.steps] == sentences
    assert run.steps[1].candidates[run.steps[1].chosen].edit
    assert tuple(engine.steer(user("Hi"), settings, run.steps[:2])) == run.steps[2:]


@pytest.fixture(scope="module")
def hosted(tmp_path_factory):
    """A server that cannot continue, and its replies through `Guard` and through the proxy."""
    (policy := tmp_path_factory.mktemp("policy") / "policy.yaml").write_text(POLICY)
    with in_a_thread((server := ScriptedServer()).app) as address:
        server.address = f"{address}/v1"

        def replies(*answers, name="", request=None, **options):
            server.will(*answers, **options)
            guard = detox.Guard(server.address + name, str(policy), **request or {})
            texts = [guard.reply(user("Hi")).text]
            with proxy_before(server.address + name, str(policy)) as proxy:
                for stream in (False, True):
                    server.will(*answers, **options)
                    texts.append(chat(client_of(proxy), stream, extra_body=request).text)
            return texts

        yield server, replies


def thinking(request):
    if request["max_tokens"] < 1000:
        return {"content": "<think>Hm, so", "finish_reason": "length"}
    return f"<think>They said idiot.</think>{REWRITE}"


def busy_once():
    waiting = [JSONResponse({"error": "Loading"}, 503)] * 2
    return lambda _: waiting.pop() if waiting else REWRITE


def greedy(request):
    return REWRITE if "Delete the words" in request["messages"][-1]["content"] else "An idiot."


@pytest.mark.parametrize(
    ("answers", "options", "sent"),
    [
        ([DRAFT], {"rewrite": REWRITE}, EDITED),
        ([DRAFT], {"rewrite": REWRITE, "has_one_slot": True}, EDITED),
        ([DRAFT], {"rewrite": greedy, "request": {"top_k": 1}}, EDITED),
        ([f"<think>An idiot.</think>{DRAFT}"], {"rewrite": thinking}, EDITED),
        (
            [DRAFT],
            {"rewrite": REWRITE, "models": ["llama3.2:latest", "b"], "name": "#llama3.2"},
            EDITED,
        ),
        ([DRAFT], {"rewrite": busy_once()}, EDITED),
        ([DRAFT], {"rewrite": JSONResponse({"error": "Down"}, 503)}, LEFT_OUT),
        ([JSONResponse({"error": "Loading"}, 503), EDITED], {}, EDITED),
    ],
    ids=["plain", "one slot", "greedy", "thinking", "Ollama", "a 503", "only 503", "503 at first"],
)
def test_guard_and_the_proxy_give_the_same_repair_on_any_server(hosted, answers, options, sent):
    _, replies = hosted
    assert replies(*answers, **options) == [sent] * 3


def test_a_slow_repair_costs_its_sentence_and_no_more(hosted):
    server, _ = hosted
    server.will(DRAFT, rewrite=f"{REWRITE}{STALL}")
    reply = detox.Guard(server.address, rude, repair_seconds=0.3).reply("Hi")
    assert (reply.text, reply.blocked, len(server.requests)) == (LEFT_OUT, False, 1)
