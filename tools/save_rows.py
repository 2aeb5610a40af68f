"""Saves real logits of a Hugging Face model, for tests, benchmarks and `kbt explain`.

    tools/python tools/save_rows.py FacebookAI/xlm-roberta-base

writes, into the kbt cache unless --out names a folder:

    logits.npy    float32, a row a step, from the most certain step to the least
    labels.txt    the token that really stood at each step
    contexts.json the text before each step
    vocab.json    the pieces of each row's top tokens and of its label, as in a tokenizer.json
"""

import argparse
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

TEXTS = [
    "The ferry left the harbour an hour late, and by the time it reached the island the last bus "
    "had gone. We walked the three miles to the village in the rain, arguing about whose fault it was.",
    "Water boils at a lower temperature on a mountain than it does at sea level, because the air "
    "pressure is lower. This is why rice takes longer to cook in the Andes than in New York City.",
    "def mean(values):\n    if not values:\n        raise ValueError('empty list')\n"
    "    total = 0\n    for value in values:\n        total += value\n    return total / len(values)\n",
    "Things to pack:\n1. Passport\n2. Toothbrush\n3. Two pairs of socks\n4. A warm coat\n5. Phone charger\n"
    "We are away on Monday, Tuesday, Wednesday, Thursday and Friday.",
]
FIRST_STEP = 3  # Earlier steps have too little context to be typical.
TOP_TOKENS = 50


@dataclass
class Step:
    """One row of logits, with the text before it and the token that followed."""

    logits: torch.Tensor
    context: str
    label: int

    def entropy(self) -> float:
        """In nats."""
        return float(torch.special.entr(self.logits.double().softmax(0)).sum())


def steps_of(name: str, tokenizer: Any) -> Iterator[Step]:
    """Runs the model over TEXTS. A masked model sees the whole text but for the token at hand."""
    masked = any(
        "MaskedLM" in a for a in transformers.AutoConfig.from_pretrained(name).architectures or []
    )
    loader: Any = transformers.AutoModelForMaskedLM if masked else transformers.AutoModelForCausalLM
    model = loader.from_pretrained(name, dtype=torch.float32).eval()
    for text in TEXTS:
        ids = torch.tensor([tokenizer.encode(text)])
        causal = None if masked else model(ids).logits[0]
        for at in range(FIRST_STEP, ids.shape[1] - 1):
            if causal is None:
                hidden = ids.clone()
                hidden[0, at] = tokenizer.mask_token_id
                logits = model(hidden).logits[0, at]
            else:
                logits = causal[at - 1]
            yield Step(logits.clone(), tokenizer.decode(ids[0, :at]), int(ids[0, at]))


def spread_by_entropy(steps: list[Step], count: int) -> list[Step]:
    """Takes evenly spaced quantiles, so that a few rows stand for all of them."""
    ranked = sorted(steps, key=Step.entropy)
    count = min(count, len(ranked))
    return [ranked[(2 * i + 1) * len(ranked) // (2 * count)] for i in range(count)]


def save(steps: list[Step], tokenizer: Any, out: Path) -> None:
    """Writes the files that the module's docstring lists."""
    out.mkdir(parents=True, exist_ok=True)
    np.save(out / "logits.npy", torch.stack([s.logits for s in steps]).numpy())
    (out / "labels.txt").write_text("".join(f"{s.label}\n" for s in steps))
    (out / "contexts.json").write_text(json.dumps([s.context for s in steps], indent=0) + "\n")
    ids = sorted({i for s in steps for i in [s.label, *s.logits.topk(TOP_TOKENS).indices.tolist()]})
    pieces = dict(zip(tokenizer.convert_ids_to_tokens(ids), ids, strict=True))
    decoder = json.loads(tokenizer.backend_tokenizer.to_str())["decoder"]
    (out / "vocab.json").write_text(
        json.dumps({"model": {"vocab": pieces}, "decoder": decoder}) + "\n"
    )


def cache_folder() -> Path:
    """The folder that tools/provision uses."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "kbt"
    return Path(os.environ.get("KBT_CACHE") or default)


def main() -> None:
    """Runs the command."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "model", help="a causal or masked language model: its name on the hub, or a folder"
    )
    parser.add_argument("--rows", type=int, default=64, help="how many rows to keep (default: 64)")
    parser.add_argument(
        "--out", type=Path, help="the folder to write (default: rows/MODEL in the cache)"
    )
    args = parser.parse_args()
    if args.rows < 1:
        parser.error("--rows must be at least 1")
    out = args.out or cache_folder() / "rows" / Path(args.model).name
    if (
        args.out
        or not (out / "vocab.json").exists()
        or len(np.load(out / "logits.npy", mmap_mode="r")) != args.rows
    ):
        try:
            tokenizer = transformers.AutoTokenizer.from_pretrained(args.model)
            with torch.inference_mode():
                steps = list(steps_of(args.model, tokenizer))
        except OSError as error:
            parser.exit(1, f"error: cannot load {args.model}: {str(error).splitlines()[0]}\n")
        save(spread_by_entropy(steps, args.rows), tokenizer, out)
    print(out)


if __name__ == "__main__":
    main()
