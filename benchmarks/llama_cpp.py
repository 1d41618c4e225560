"""GPT-2 in llama.cpp, whose programs are looked for on PATH."""

import json
import re
import shutil
import subprocess
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch

HOW_TO_GET = """  llama.cpp is left out, as it is not installed. To compare with it:
    micromamba create -p llama -c conda-forge "llama.cpp=*=cpu*"
    export PATH="$PATH:$PWD/llama/bin"
    pip install gguf"""


def installed() -> bool:
    return bool(shutil.which("llama-completion") and shutil.which("llama-quantize") and find_spec("gguf"))


def write(model: Any, tokenizer: Any, folder: Path) -> tuple[Path, Path]:
    """transformers' GPT-2 as GGUF files, in fp32 and in Q8_0."""
    import gguf

    fp32, int8, config = folder / "fp32.gguf", folder / "q8_0.gguf", model.config
    file = gguf.GGUFWriter(fp32, "gpt2")
    file.add_block_count(config.n_layer)
    file.add_context_length(config.n_positions)
    file.add_embedding_length(config.n_embd)
    file.add_feed_forward_length(4 * config.n_embd)
    file.add_head_count(config.n_head)
    file.add_layer_norm_eps(config.layer_norm_epsilon)
    bpe = json.loads(tokenizer.backend_tokenizer.to_str())["model"]
    file.add_tokenizer_model("gpt2")
    file.add_tokenizer_pre("gpt-2")
    file.add_token_list(sorted(bpe["vocab"], key=bpe["vocab"].get))
    file.add_token_merges([" ".join(pair) for pair in bpe["merges"]])
    file.add_bos_token_id(config.bos_token_id)
    file.add_eos_token_id(config.eos_token_id)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.GPT2, config.n_layer)
    for name, x in model.transformer.state_dict().items():
        x = x.T if x.ndim == 2 and name.startswith("h.") else x
        file.add_tensor(names.get_name(f"transformer.{name}", (".weight", ".bias")), x.contiguous().numpy())
    file.write_header_to_file()
    file.write_kv_data_to_file()
    file.write_tensors_to_file()
    file.close()
    subprocess.run(["llama-quantize", fp32, int8, "Q8_0"], check=True, capture_output=True)
    return fp32, int8


def instructions(model: Path) -> str:
    """What this build was compiled for, which may be much less than the CPU has."""
    return (
        re.findall(r"system_info: .*CPU : (.*)", _run(model, "A", 1).stderr)[0].replace(" = 1 |", "").strip()
    )


def complete(model: Path, prompt: str, tokens: int, *tuning: str) -> tuple[float, str]:
    """The seconds by its own clock for the prompt, the steps and choosing tokens, and the greedy text."""
    done = _run(model, prompt, tokens, *tuning)
    parts = re.findall(r"(?:sampling|eval) time = +([\d.]+) ms", done.stderr)
    assert len(parts) == 3 and re.search(rf"/ +{tokens - 1} runs", done.stderr), done.stderr
    return sum(map(float, parts)) / 1000, done.stdout.removesuffix("\n\n")


def _run(model: Path, prompt: str, tokens: int, *tuning: str) -> subprocess.CompletedProcess[str]:
    line = ["llama-completion", "-m", str(model), "-p", prompt, "-n", str(tokens), *tuning]
    line += ["-t", str(torch.get_num_threads()), "--samplers", "top_k", "--top-k", "1"]
    line += ["-no-cnv", "--no-display-prompt", "--perf"]
    return subprocess.run(line, check=True, capture_output=True, encoding="utf-8", stdin=subprocess.DEVNULL)
