"""A real llama-server on a free port, running a hub model in 8 bits."""

import json
import os
import shutil
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import gguf
import httpx2
from transformers import AutoModelForCausalLM, AutoTokenizer

from tests.serving import free_port

_INSTALLED_BY_CI = Path(__file__).parents[1] / ".venv/llama/bin"
PROGRAM = shutil.which("llama-server", path=f"{os.environ['PATH']}{os.pathsep}{_INSTALLED_BY_CI}")


def write_gguf(name, path):
    """Only GPT-2's and Llama's layouts. For other models, use llama.cpp's own converter."""
    model = AutoModelForCausalLM.from_pretrained(name, dtype="float32")
    config, kind = model.config, model.config.model_type
    writer = gguf.GGUFWriter(path, kind)
    sizes = {
        "block_count": config.num_hidden_layers,
        "context_length": config.max_position_embeddings,
        "embedding_length": config.hidden_size,
        "head_count": config.num_attention_heads,
        "feed_forward_length": getattr(config, "intermediate_size", 4 * config.hidden_size),
    }
    if kind == "llama":
        sizes["head_count_kv"] = config.num_key_value_heads
        sizes["layer_norm_rms_eps"] = config.rms_norm_eps
        sizes["rope_freq_base"] = config.rope_parameters["rope_theta"]
    else:
        sizes["layer_norm_eps"] = config.layer_norm_epsilon
    for key, value in (sizes | _vocabulary(AutoTokenizer.from_pretrained(name), kind)).items():
        getattr(writer, f"add_{key}")(value)
    _add_weights(writer, model)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def smol_file(tmp_path_factory):
    """The smallest chat model, written once for all tests."""
    path = tmp_path_factory.getbasetemp() / "smol.gguf"
    return path if path.exists() else write_gguf("HuggingFaceTB/SmolLM2-135M-Instruct", path)


def _vocabulary(tokenizer, kind):
    tokens = tokenizer.convert_ids_to_tokens(range(len(tokenizer)))
    types = [gguf.TokenType.NORMAL] * len(tokens)
    for index in tokenizer.added_tokens_decoder:
        types[index] = gguf.TokenType.CONTROL
    bpe = json.loads(tokenizer.backend_tokenizer.to_str())["model"]
    return {
        "tokenizer_model": "gpt2",
        "tokenizer_pre": {"llama": "smollm", "gpt2": "gpt-2"}[kind],
        "token_list": tokens,
        "token_types": types,
        "token_merges": list(map(" ".join, bpe["merges"])),
        "bos_token_id": tokenizer.bos_token_id,
        "eos_token_id": tokenizer.eos_token_id,
        "add_bos_token": False,
    } | ({"chat_template": tokenizer.chat_template} if tokenizer.chat_template else {})


def _add_weights(writer, model):
    config = model.config
    layout = {name: key for key, name in gguf.MODEL_ARCH_NAMES.items()}[config.model_type]
    names = gguf.get_tensor_name_map(layout, config.num_hidden_layers)
    for key, parameter in model.base_model.named_parameters():
        array = parameter.detach().numpy()
        if ".c_" in key:  # GPT-2 keeps its matrices transposed.
            array = array.T
        if "q_proj" in key or "k_proj" in key:  # llama.cpp's rotary pairs are neighbours.
            halves = array.reshape(-1, 2, config.head_dim // 2, config.hidden_size)
            array = halves.transpose(0, 2, 1, 3).reshape(array.shape)
        is_matrix = array.ndim == 2 and "wpe" not in key
        stored = gguf.GGMLQuantizationType["Q8_0" if is_matrix else "F32"]
        name = names.get_name(key, try_suffixes=(".weight", ".bias"))
        writer.add_tensor(name, gguf.quantize(array.copy(), stored), raw_dtype=stored)


@contextmanager
def llama_server(model_file, slots=4, context=512, threads=1, key=None, flags=()):
    """Gives its address and its process. `context` is each slot's."""
    port = free_port()
    usual = f"--port {port} -np {slots} -c {slots * context} -t {threads} --no-webui".split()
    command = [PROGRAM, "-m", str(model_file), *usual, *flags, *(["--api-key", key] if key else [])]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        while not _is_healthy(port):
            assert process.poll() is None, "llama-server did not start"
            time.sleep(0.1)
        yield f"http://127.0.0.1:{port}/v1", process
    finally:
        process.kill()
        process.wait()


def _is_healthy(port):
    with suppress(httpx2.TransportError):
        return httpx2.get(f"http://127.0.0.1:{port}/health", trust_env=False).is_success
    return False
