"""Loading, against a stand-in for the hub on this machine."""

import os
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import huggingface_hub.constants
import pytest
import torch
from transformers import PreTrainedModel

import detox
from detox import InputError
from detox.core.models import hardware, hub, memory
from detox.core.models.causal_loading import load_causal
from detox.core.models.hardware import Hardware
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
    with pytest.raises(InputError, match="fills in gaps; it cannot continue a text"):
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

    model, tokenizer = tiny.causal("gptj")
    monkeypatch.setattr(hub, "adapter_base", lambda *_: None)
    monkeypatch.setattr(hub, "load_config", lambda *_: model.config)
    monkeypatch.setattr(hub, "load_generation_config", lambda *_: model.generation_config)
    monkeypatch.setattr(hub, "load_tokenizer", lambda *_: tokenizer)
    monkeypatch.setattr(hub, "load_weights", record)
    monkeypatch.setattr(memory, "free_bytes", lambda _: 2**40)
    gpu = Hardware(torch.device("cuda"), torch.float16)
    with pytest.raises(LookupError) as asked:
        load_causal("EleutherAI/gpt-j-6B", gpu)
    wanted = {"revision": "float16", "dtype": torch.float16, "device_map": {"": gpu.device}}
    assert asked.value.args == (wanted,)


def test_a_repository_with_only_a_bin_file_is_downloaded_once(tiny_scorer, tmp_path):
    """As GPT-J's. transformers would ask for a conversion to safetensors, and download that too."""
    model, tokenizer = tiny.causal("gptj")
    folder, asked = Path(tiny.saved((model.config, tokenizer), tmp_path / "repository")), []
    torch.save(model.state_dict(), folder / "pytorch_model.bin")

    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            asked.append(self.path)
            file = folder / self.path.rpartition("/")[2]
            content = file.read_bytes() if file.is_file() else b""
            self.send_response(200 if content else 404)
            self.send_header("X-Repo-Commit", "a" * 40)
            self.send_header(
                *(("ETag", f'"{hash(content)}"') if content else ("X-Error-Code", "EntryNotFound"))
            )
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content if self.command == "GET" else b"")

        do_GET = do_HEAD

    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        own = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HUB_OFFLINE": "0"}
        own |= {"HF_HOME": str(tmp_path), "HF_HUB_CACHE": str(tmp_path / "cache")}
        variables = {k: v for k, v in os.environ.items() if "SAFETENSORS" not in k} | own
        load = f"import detox; detox.load('someone/model', {tiny_scorer!r})"
        subprocess.run([sys.executable, "-c", load], env=variables, check=True)
        server.shutdown()
    assert any(path.endswith("pytorch_model.bin") for path in asked)
    assert not [
        path for path in asked if "discussions" in path or "commits" in path or "refs" in path
    ]


def test_no_kernels_are_fetched_from_the_hub(tiny_model, tiny_scorer, monkeypatch):
    asked = []
    monkeypatch.setattr(PreTrainedModel, "set_use_kernels", lambda _, use, *__: asked.append(use))
    detox.load(tiny_model, tiny_scorer)
    assert asked == [False, False]


@pytest.mark.parametrize(
    ("native", "x86", "precision"),
    [(True, True, "bfloat16"), (False, True, "float16-weights"), (False, False, "float32")],
)
def test_a_cpu_gets_the_16_bits_that_it_is_fast_in(monkeypatch, native, x86, precision):
    monkeypatch.setattr(hardware, "has_fbgemm", lambda: x86)
    monkeypatch.setattr(hardware.torch.cpu, "get_capabilities", lambda: {"avx512_bf16": native})
    assert Hardware.choose("cpu").precision == precision


@pytest.mark.parametrize("choice", [{"device": "tpu"}, {"dtype": "int4"}])
def test_an_unknown_device_or_precision_is_refused(choice):
    with pytest.raises(InputError, match=f"{next(iter(choice))} must be"):
        detox.load(**choice)
