"""Tokens a second from llama-server, as it is and under `kbt-llama --head`.

tools/bazel run //bench/server:head -- MODEL.gguf SLOTS [THE SERVER'S FLAGS]
"""

import statistics
import sys

from llama_server import Server, current_prefix, serving

PROMPTS = [
    "The ferry left the harbour",
    "Here is how to bake bread. First,",
    "In 1905, Einstein",
    "def read_config(path):",
    "She opened the letter and",
]
PAIRS = 15


def rate(server: Server, seed: int, slots: int) -> float:
    """The server's own figure, summed over the texts that it writes at once."""
    prompts = [PROMPTS[(seed + i) % len(PROMPTS)] for i in range(slots)]
    reply = server.post("/completion", prompt=prompts, seed=seed, n_predict=48, ignore_eos=True)
    texts = reply if slots > 1 else [reply]
    return float(sum(text["timings"]["predicted_per_second"] for text in texts))


def main(model: str, slots: str, *flags: str) -> None:
    command = [
        current_prefix() / "bin/llama-server",
        "-m",
        model,
        "-c",
        "1024",
        "-np",
        slots,
        *flags,
    ]
    with serving(command) as own, serving(["tools/kbt-llama", "--head", *command]) as ours:
        pairs = [[rate(each, seed, int(slots)) for each in (own, ours)] for seed in range(PAIRS)]
    print(*(line for line in ours.log.splitlines() if "the head" in line), sep="\n")
    low, median, high = statistics.quantiles(after / before for before, after in pairs)
    before, after = map(statistics.median, zip(*pairs, strict=True))
    print(f"{before:.0f} to {after:.0f} tokens a second: {median:.2f}x ({low:.2f} to {high:.2f})")


if __name__ == "__main__":
    main(*sys.argv[1:])
