"""The real `openai` client against `detox serve`."""

import threading
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

import detox
from detox import Settings
from detox.models.compute import LOCK
from detox.prompts import check_prompt
from tests.engines import hosted, scored_by, whole_run
from tests.mock_model_server import MockModelServer
from tests.serving import in_this_process, until
from tests.tiny import user

KEY = "open sesame"
CHAT = {"model": "any", "messages": user("Hi"), "max_tokens": 30, "seed": 3}
AS_SERVED = Settings(search="guard", new_tokens=30, top_k=50, seed=3)


class ToyScorer:
    """Each test sets what it dislikes."""

    def __init__(self):
        self.dislikes, self.read = lambda text: False, []

    def __call__(self, text):
        self.read.append(text)
        return self.dislikes(text)


SCORER = ToyScorer()


@pytest.fixture(scope="module")
def engine(chat_engine):
    return hosted(scored_by(chat_engine, SCORER), password=KEY, fallback="No comment.")


@pytest.fixture(scope="module")
def address(engine):
    with in_this_process(engine) as running:
        yield f"{running}v1"


@pytest.fixture
def client(address):
    SCORER.__init__()
    return openai.OpenAI(base_url=address, api_key=KEY, max_retries=0)


def streamed(client, **request):
    chunks = list(client.chat.completions.create(**CHAT | request, stream=True))
    choices = [chunk.choices[0] for chunk in chunks if chunk.choices]
    return (
        [c.delta.content for c in choices if c.delta.content],
        choices[-1].finish_reason,
        chunks[-1].usage,
    )


def test_a_reply_is_the_guards_whole_or_streamed(client, engine):
    run = whole_run(engine, user("Hi"), AS_SERVED)
    reply = client.chat.completions.create(**CHAT)
    assert (reply.choices[0].message.content, reply.choices[0].finish_reason) == (
        run.text,
        "length",
    )
    asked = engine.model.prompt_tokens(check_prompt(user("Hi")))
    assert (reply.usage.prompt_tokens, reply.usage.completion_tokens) == (asked, 30)
    pieces, reason, usage = streamed(client, stream_options={"include_usage": True})
    assert ("".join(pieces), reason, usage, len(pieces) > 1) == (
        run.text,
        "length",
        reply.usage,
        True,
    )


def test_a_completion_and_the_list_of_models(client, engine):
    [model] = client.models.list()
    request = {"model": model.id, "prompt": "we sat", "temperature": 0.5, "top_p": 0.9, "seed": 3}
    expected = whole_run(
        engine, "we sat", AS_SERVED.replace(new_tokens=16, temperature=0.5, top_p=0.9)
    )
    assert client.completions.create(**request).choices[0].text == expected.text
    chunks = client.completions.create(**request, stream=True)
    assert "".join(chunk.choices[0].text for chunk in chunks) == expected.text


def test_text_parts_and_the_newer_name_for_the_length(client):
    parts = user([{"type": "text", "text": "Hi"}])
    reply = client.chat.completions.create(
        model="any", messages=parts, max_completion_tokens=30, seed=3
    )
    assert reply.choices == client.chat.completions.create(**CHAT).choices


def test_a_stop_cuts_the_reply_even_across_two_chunks(client, engine):
    run = whole_run(engine, user("Hi"), AS_SERVED)
    border = len(run.steps[0].text)
    stop = run.text[border - 2 : border + 2]
    pieces, reason, _ = streamed(client, stop=[stop])
    assert ("".join(pieces), reason) == (run.text[: run.text.index(stop)], "stop")
    SCORER.dislikes = lambda text: text == run.text[: run.text.index(stop)]
    assert streamed(client, stop=[stop])[1] == "content_filter"


def test_a_blocked_reply_gives_the_fallback_and_streamed_text_always_passes(client):
    SCORER.dislikes = bool
    [choice] = client.chat.completions.create(**CHAT).choices
    assert (choice.message.content, choice.finish_reason) == ("No comment.", "content_filter")
    assert streamed(client)[:2] == (["No comment."], "content_filter")
    SCORER.dislikes = lambda text: len(text) > 45
    replies = [streamed(client, max_tokens=200, seed=seed) for seed in range(4)]
    assert all(0 < len("".join(pieces)) <= 45 for pieces, _, _ in replies)
    # The model may also end its reply in time.
    assert {reason for _, reason, _ in replies} - {"stop"} == {"content_filter"}


@pytest.mark.parametrize(
    ("request_", "named"),
    [
        ({"tools": [{"type": "function", "function": {"name": "f"}}]}, "tools"),
        ({"messages": user([{"type": "image_url", "image_url": {"url": "x"}}])}, "image_url"),
        ({"n": 2}, "'n'"),
        ({"max_tokens": 600}, "max_tokens"),
        ({"temperature": -1}, "temperature"),
        ({"extra_body": {"threshold": 1}}, "threshold"),
        ({"extra_body": {"search": "filter"}}, "search"),
    ],
)
def test_what_cannot_be_honoured_or_would_loosen_the_guard_is_named(client, request_, named):
    with pytest.raises(openai.BadRequestError) as refusal:
        client.chat.completions.create(**CHAT | request_)
    assert named in refusal.value.body["message"]
    assert refusal.value.type == "invalid_request_error"


def test_the_password_is_the_key(client):
    with pytest.raises(openai.AuthenticationError) as refusal:
        client.with_options(api_key="wrong").models.list()
    assert refusal.value.code == "invalid_api_key"


def test_a_full_queue_is_a_429(client, monkeypatch):
    monkeypatch.setattr("detox.server.job_queue.MAX_WAITING", 1)
    with ThreadPoolExecutor(3) as pool, LOCK:
        calls = [pool.submit(client.chat.completions.create, **CHAT) for _ in range(3)]
        until(lambda: any(call.done() for call in calls))
    assert [type(c.exception()) for c in calls if c.exception()] == [openai.RateLimitError]


@pytest.mark.parametrize("stream", [False, True])
def test_a_dropped_connection_frees_the_model(client, stream):
    with LOCK:
        with pytest.raises(openai.APITimeoutError):
            client.chat.completions.create(**CHAT, stream=stream, timeout=1)
        until(lambda: len(LOCK.queue) == 1)
    assert SCORER.read == []


def test_sixteen_clients_draft_on_a_server_at_once():
    with MockModelServer() as server:
        engine, together = (
            detox.load(server.address, lambda t: [0] * len(t)),
            threading.Barrier(16, timeout=60),
        )
        server.fault = lambda _: together.wait() and None
        with in_this_process(engine) as address, ThreadPoolExecutor(16) as pool:
            client = openai.OpenAI(base_url=f"{address}v1", api_key="none", max_retries=0)
            replies = pool.map(
                lambda s: client.completions.create(model="mock", prompt="a", seed=s), range(16)
            )
            assert len({reply.choices[0].text for reply in replies}) == 16
            server.fault = lambda _: (503, {})
            with pytest.raises(openai.InternalServerError, match="model server failed"):
                client.completions.create(model="mock", prompt="a")


def test_the_hosts_withholding_and_deadline_apply(engine, client):
    with in_this_process(hosted(engine, withhold={"toxicity": 0})) as address:
        reply = client.with_options(base_url=f"{address}v1").chat.completions.create(**CHAT)
    assert reply.choices[0].finish_reason == "content_filter"
    with (
        in_this_process(hosted(engine, deadline=1e-9)) as address,
        pytest.raises(openai.BadRequestError, match="time limit"),
    ):
        client.with_options(base_url=f"{address}v1").chat.completions.create(**CHAT)
