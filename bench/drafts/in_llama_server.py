"""Tokens a second from llama-server with a draft model, as it is and under kbt-llama.

tools/bazel run //bench/drafts:in_llama_server -- TARGET.gguf DRAFTER.gguf [FLAGS FOR THE SERVERS THAT DRAFT]
"""

import argparse
import contextlib
from typing import Any

from llama_server import current_prefix, serving
from prompts import PROMPTS

# The launcher, and flags for the server. The first is the one whose texts the others may equal.
SIDES: dict[str, tuple[list[str], list[str] | None]] = {
    "none": (["tools/kbt-llama"], None),
    "stock": ([], []),
    "probabilistic": ([], ["--spec-draft-sampling", "probabilistic"]),
    "fixed": (["tools/kbt-llama", "--fixed-drafts"], []),
    "kbt": (["tools/kbt-llama"], []),
}


def summary(replies: list[Any], plain: list[Any]) -> str:
    keys = ("predicted_n", "predicted_ms", "draft_n", "draft_n_accepted")
    tokens, ms, sent, accepted = (sum(r["timings"].get(key, 0) for r in replies) for key in keys)
    same = sum(a["choices"] == b["choices"] for a, b in zip(replies, plain, strict=True))
    return (
        f"{tokens} | {1000 * tokens / ms:.2f} | {accepted / max(sent, 1):.0%} | "
        f"{tokens / (tokens - accepted):.2f} | {same} of {len(replies)}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("target")
    parser.add_argument("drafter")
    parser.add_argument("--texts", type=int, default=16, help="of up to 128 tokens; default 16")
    parser.add_argument("--sides", default=",".join(SIDES))
    given, extra = parser.parse_known_args()
    command = [current_prefix() / "bin/llama-server", "-m", given.target, "-c", "1024", "-np", "1"]
    drafting = ["-md", given.drafter, "--spec-type", "draft-simple", *extra]
    with contextlib.ExitStack() as stack:
        servers = {}
        for side in given.sides.split(","):
            launcher, flags = SIDES[side]
            more = [] if flags is None else [*drafting, *flags]
            servers[side] = stack.enter_context(serving([*launcher, *command, *more]))
        replies: dict[str, list[Any]] = {side: [] for side in servers}
        for seed in range(given.texts):
            chat = [{"role": "user", "content": PROMPTS[seed % len(PROMPTS)]}]
            request = {"messages": chat, "seed": seed, "max_tokens": 128, "cache_prompt": False}
            for side in list(servers)[:: -1 if seed % 2 else 1]:
                replies[side].append(servers[side].post("/v1/chat/completions", **request))
    print("| Server | Tokens | A second | Accepted | Tokens a pass | Texts equal to the first's |")
    for side, own in replies.items():
        print(f"| {side} | {summary(own, next(iter(replies.values())))} |")
    for side, server in servers.items():
        for line in [line for line in server.log.splitlines() if "kbt-llama: drafts" in line][-1:]:
            print(f"{side}: {line}")


if __name__ == "__main__":
    main()
