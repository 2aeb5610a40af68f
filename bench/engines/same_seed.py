"""How far one seed's text agrees between transformers and llama.cpp, with kbt and without.

    python bench/engines/same_seed.py

It needs kbt with its extras transformers and llama-cpp, gguf, and tools/ on PYTHONPATH. It prints
its table in docs/performance.md.
"""

import argparse
import statistics
from collections.abc import Callable, Iterator
from typing import Any

import llama_cpp
import save_gguf
import torch
import transformers

import kbt.llama_cpp
import kbt.transformers

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT = "The ferry left the harbour"
# At T = 1, since the engines differ in whether temperature comes before the cuts or after.
TOP_K, TOP_P = 40, 0.95

# From a prompt and a seed, the tokens, each computed when it is asked for.
Engine = Callable[[list[int], int], Iterator[int]]


def llama_cpp_engine(weights: str, with_kbt: bool) -> Engine:
    """llama-cpp-python with its defaults, such as a float16 KV cache."""
    path = str(save_gguf.save(MODEL, weights))
    llm = llama_cpp.Llama(path, n_threads=1, n_threads_batch=1, verbose=False)
    if with_kbt:
        kbt.llama_cpp.attach(llm)

    def tokens(prompt: list[int], seed: int) -> Iterator[int]:
        llm.set_seed(seed)
        yield from llm.generate(prompt, temp=1, top_k=TOP_K, top_p=TOP_P, min_p=0)

    return tokens


def agreement(
    model: Any, prompt: list[int], seed: int, length: int, with_kbt: bool, rivals: dict[str, Engine]
) -> dict[str, int]:
    """How many tokens each rival shares with transformers, before the first that differs."""
    agreeing = {name: engine(prompt, seed) for name, engine in rivals.items()}
    counts = dict.fromkeys(rivals, 0)

    def none_agrees(input_ids: torch.Tensor, scores: object, **_: object) -> torch.Tensor:
        for name, tokens in list(agreeing.items()):
            if next(tokens) == input_ids[0, -1]:
                counts[name] += 1
            else:
                del agreeing[name]
        return torch.tensor([not agreeing])

    settings: dict[str, Any] = {
        "do_sample": True,
        "temperature": 1.0,
        "top_k": TOP_K,
        "top_p": TOP_P,
        "max_new_tokens": length,
        "stopping_criteria": [none_agrees],
        "attention_mask": torch.ones(1, len(prompt), dtype=torch.long),
    }
    if with_kbt:
        kbt.transformers.generate(model, torch.tensor([prompt]), seed=seed, **settings)
    else:
        torch.manual_seed(seed)
        model.generate(torch.tensor([prompt]), **settings)
    return counts


def main() -> None:
    """Runs the command."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=50)
    parser.add_argument("--tokens", type=int, default=20)
    arguments = parser.parse_args()

    torch.set_num_threads(1)
    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    model.generation_config.eos_token_id = None  # So that every text has the full length.
    prompt = transformers.AutoTokenizer.from_pretrained(MODEL).encode(PROMPT)
    print("| Beside transformers | Samplers | Identical texts | Median tokens | Mean tokens |")
    print("|---|---|--:|--:|--:|")
    for with_kbt in (True, False):
        rivals = {f"llama.cpp, {w}": llama_cpp_engine(w, with_kbt) for w in ("f32", "q8_0")}
        runs = [
            agreement(model, prompt, seed, arguments.tokens, with_kbt, rivals)
            for seed in range(1, arguments.seeds + 1)
        ]
        for name in rivals:
            counts = [run[name] for run in runs]
            print(
                f"| {name} | {'kbt' if with_kbt else 'their own'} "
                f"| {counts.count(arguments.tokens)} of {len(counts)} "
                f"| {statistics.median(counts):g} | {statistics.mean(counts):.1f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
