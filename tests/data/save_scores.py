"""Saves a real reranker's scores, with labels, for the examples of calibration.

    tools/python tests/data/save_scores.py tests/data/reranker

A query is the start of a paragraph of Python's manual. Its passage is the next paragraph, labelled
yes, or for three queries in four a paragraph on another topic, labelled no.
"""

import random
import sys
from pathlib import Path
from pydoc_data.topics import topics

import torch
import transformers

MODEL = "cross-encoder/ms-marco-MiniLM-L6-v2"
ROWS = 300


def pairs() -> list[tuple[str, str, str]]:
    dice = random.Random(0)
    pages = [
        [" ".join(p.split()) for p in page.split("\n\n") if len(p) > 120]
        for page in topics.values()
    ]
    pages = [page for page in pages if page]
    following = {a: b for page in pages for a, b in zip(page, page[1:], strict=False)}
    made = []
    for first in dice.sample(list(following), 2 * ROWS):
        second = following[first]
        is_related = dice.random() < 0.25
        other = dice.choice(dice.choice([each for each in pages if first not in each]))
        query = " ".join(first.split()[:12])
        made.append((query, second, "yes") if is_related else (query, other, "no"))
    return made


def main(folder: Path) -> None:
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(MODEL)
    made = pairs()
    folder.mkdir(exist_ok=True)
    for name, part in (("fit", made[:ROWS]), ("held_out", made[ROWS:])):
        with torch.inference_mode():
            inputs = [tokenizer(q, p, truncation=True, return_tensors="pt") for q, p, _ in part]
            scores = [float(model(**each).logits) for each in inputs]
        (folder / f"{name}_scores.txt").write_text("".join(f"{x:.2f}\n" for x in scores))
        (folder / f"{name}_labels.txt").write_text("".join(f"{label}\n" for *_, label in part))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
