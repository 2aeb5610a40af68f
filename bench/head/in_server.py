"""Tokens a second from llama-server, under `kbt-llama --head` and as it is.

tools/bazel run //bench/head:in_server -- LLAMA_SERVER MODEL.gguf THREADS [SLOTS]
"""

import contextlib
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator

import httpx

PROMPTS = [
    "The ferry left the harbour",
    "Here is how to bake bread. First,",
    "In 1905, Einstein",
    "def read_config(path):",
    "She opened the letter and",
]
PAIRS = 30


@contextlib.contextmanager
def serving(command: list[str]) -> Iterator[httpx.Client]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [*command, "--host", "127.0.0.1", "--port", str(port), "--log-disable"]
    client = httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=300)
    with subprocess.Popen(command) as process, client:
        try:
            while process.poll() is None:
                with contextlib.suppress(httpx.HTTPError):
                    client.get("/health").raise_for_status()
                    break
                time.sleep(0.1)
            yield client
        finally:
            process.terminate()


def rate(server: httpx.Client, seed: int, slots: int) -> float:
    """The server's own figure, summed over the texts that it writes at once."""
    prompts = [PROMPTS[(seed + i) % len(PROMPTS)] for i in range(slots)]
    request = {"prompt": prompts, "seed": seed, "n_predict": 48, "ignore_eos": True}
    reply = server.post("/completion", json=request).raise_for_status().json()
    texts = reply if slots > 1 else [reply]
    return float(sum(text["timings"]["predicted_per_second"] for text in texts))


def main(program: str, model: str, threads: str, slots: str = "1") -> None:
    command = [program, "-m", model, "-c", "1024", "-t", threads, "-np", slots]
    with serving(command) as own, serving(["tools/kbt-llama", "--head", *command]) as ours:
        pairs = [[rate(each, seed, int(slots)) for each in (own, ours)] for seed in range(PAIRS)]
    low, median, high = statistics.quantiles(after / before for before, after in pairs)
    before, after = map(statistics.median, zip(*pairs, strict=True))
    print(f"{before:.0f} to {after:.0f} tokens a second: {median:.2f}x ({low:.2f} to {high:.2f})")


if __name__ == "__main__":
    main(*sys.argv[1:])
