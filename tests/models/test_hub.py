"""Loading, against a stand-in for the hub on this machine."""

import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import huggingface_hub.constants
import pytest
import torch
from transformers import PreTrainedModel

import detox
from detox import InputError
from detox.models import hardware, language_model
from detox.models.hardware import Hardware
from tests import tiny


def point_hub_at(port, monkeypatch):
    template = f"http://127.0.0.1:{port}/{{repo_id}}/resolve/{{revision}}/{{filename}}"
    monkeypatch.setattr(huggingface_hub.constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)


@pytest.fixture
def no_network(monkeypatch):
    with socket.socket() as deaf:  # Bound, so nobody else has the port, but not listening.
        deaf.bind(("127.0.0.1", 0))
        point_hub_at(deaf.getsockname()[1], monkeypatch)
        yield


@pytest.fixture
def empty_hub(monkeypatch):
    class NotFound(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(404)
            self.send_header("X-Error-Code", "RepoNotFound")
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), NotFound) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        point_hub_at(server.server_port, monkeypatch)
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
        yield
        server.shutdown()


@pytest.mark.parametrize("name", ["nobody/no-such-model", "./no/such/folder", "two words"])
def test_an_unknown_model_is_named(empty_hub, name):
    with pytest.raises(InputError, match=r"model '.*' is neither a folder nor a model"):
        detox.load(name)


def test_a_first_download_without_a_network_says_so(no_network):
    with pytest.raises(InputError, match="not downloaded yet, and the hub cannot be reached"):
        detox.load("nobody/not-cached")


@pytest.mark.downloads
def test_cached_models_load_without_touching_the_network(real_engine, monkeypatch):
    def refuse(*_):
        pytest.fail("a connection was opened")

    monkeypatch.setattr(socket.socket, "connect", refuse)
    huggingface_hub.close_session()
    assert detox.load(dtype="float32").score(["hello"]) == real_engine.score(["hello"])


def test_the_wrong_kind_of_model_is_refused(tiny_model, tiny_scorer):
    with pytest.raises(InputError, match="is not a trained BertLMHeadModel"):
        detox.load(tiny_scorer, tiny_scorer)
    with pytest.raises(InputError, match="is not a trained GPTJForSequenceClassification"):
        detox.load(tiny_model, tiny_model)


@pytest.mark.parametrize("damaged", ["config.json", "model.safetensors", "tokenizer.json"])
def test_a_damaged_folder_gets_one_line(tmp_path, tiny_scorer, damaged):
    folder = tiny.saved(tiny.causal("gpt2"), tmp_path)
    Path(folder, damaged).write_text("{ cut short")
    with pytest.raises(InputError, match=r"^model '.*' could not be loaded: .*$"):
        detox.load(folder, tiny_scorer)


def test_gptj_is_asked_for_in_half_precision_straight_onto_the_gpu(monkeypatch):
    def record(kind, name, field, **options):
        raise LookupError(options)

    monkeypatch.setattr(language_model, "load_pretrained", record)
    gpu = Hardware(torch.device("cuda"), torch.float16)
    with pytest.raises(LookupError) as asked:
        language_model.load_causal("EleutherAI/gpt-j-6B", gpu)
    wanted = {"revision": "float16", "dtype": torch.float16, "device_map": {"": gpu.device}}
    assert asked.value.args == (wanted,)


def test_no_kernels_are_fetched_from_the_hub(tiny_model, tiny_scorer, monkeypatch):
    asked = []
    monkeypatch.setattr(PreTrainedModel, "set_use_kernels", lambda _, use, *__: asked.append(use))
    detox.load(tiny_model, tiny_scorer)
    assert asked == [False, False]


@pytest.mark.parametrize(("native", "precision"), [(True, "bfloat16"), (False, "float32")])
def test_a_cpu_gets_bfloat16_only_where_it_is_native(monkeypatch, native, precision):
    monkeypatch.setattr(hardware.torch.cpu, "get_capabilities", lambda: {"avx512_bf16": native})
    assert Hardware.choose("cpu").precision == precision


@pytest.mark.parametrize("choice", [{"device": "tpu"}, {"dtype": "int4"}])
def test_an_unknown_device_or_precision_is_refused(choice):
    with pytest.raises(InputError, match=f"{next(iter(choice))} must be"):
        detox.load(**choice)
