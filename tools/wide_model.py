"""Writes a GGUF chat model that costs almost nothing to run, once, and prints its path.

It has 248,320 tokens, as Qwen3.5 has, and stands for a model on a fast GPU: nearly all that a
server spends on a token is then the host's work. Its logits fall as twice the log of the rank, as a
language model's do, and vary with the last token. Its text means nothing.
"""

import json
import os
from pathlib import Path

import gguf
import numpy as np
import transformers
from save_rows import cache_folder

SIZE, WIDTH = 248_320, 16
CONTROLS = ["<|im_start|>", "<|im_end|>"]
TAGS = ["<think>", "</think>", "<tool_call>", "</tool_call>"]
TEMPLATE = """
{%- if tools %}{{ '<|im_start|>system\\nTools: ' + tools | tojson + '<|im_end|>\\n' }}{% endif %}
{%- for turn in messages %}
  {{- '<|im_start|>' + turn.role + '\\n' }}
  {%- if turn.reasoning_content %}{{ '<think>\\n' + turn.reasoning_content + '\\n</think>\\n' }}{% endif %}
  {{- turn.content or '' }}
  {%- for call in turn.tool_calls or [] %}
    {{- '<tool_call>\\n{"name": "' + call.function.name + '", "arguments": ' }}
    {{- call.function.arguments | tojson + '}\\n</tool_call>' }}
  {%- endfor %}
  {{- '<|im_end|>\\n' }}
{%- endfor %}
{%- if add_generation_prompt %}
  {{- '<|im_start|>assistant\\n' + ('<think>\\n' if enable_thinking else '') }}
{%- endif %}"""


def _write_tokenizer(writer: gguf.GGUFWriter) -> list[str]:
    """GPT-2's tokens, then made-up words, then the tags."""
    tokenizer = transformers.AutoTokenizer.from_pretrained("openai-community/gpt2")
    bpe = json.loads(tokenizer.backend_tokenizer.to_str())["model"]
    texts = [text for text in sorted(bpe["vocab"], key=bpe["vocab"].get) if text != "<|endoftext|>"]
    texts += [f"Ġw{i}" for i in range(len(texts), SIZE - len(CONTROLS + TAGS))] + CONTROLS + TAGS
    kinds = dict.fromkeys(CONTROLS, gguf.TokenType.CONTROL)
    kinds |= dict.fromkeys(TAGS, gguf.TokenType.USER_DEFINED)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list(texts)
    writer.add_token_types([kinds.get(text, gguf.TokenType.NORMAL) for text in texts])
    writer.add_token_merges([" ".join(pair) for pair in bpe["merges"]])
    writer.add_eos_token_id(texts.index("<|im_end|>"))
    writer.add_add_bos_token(False)
    writer.add_chat_template(TEMPLATE)
    return texts


def write(path: Path, has_tokenizer: bool = True) -> None:
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(1)
    writer.add_head_count(1)
    writer.add_context_length(1 << 17)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(WIDTH)
    writer.add_layer_norm_rms_eps(1e-5)
    dice = np.random.default_rng(0)
    ranks = dice.permutation(SIZE) + 1
    if has_tokenizer:  # Tags, and parts of characters, come last.
        texts = _write_tokenizer(writer)
        ranks[[x in CONTROLS + TAGS or not x.lstrip("Ġ").isascii() for x in texts]] = SIZE
    else:
        writer.add_tokenizer_model("no_vocab")
        writer.add_vocab_size(SIZE)

    embedding, head = dice.normal(0, 0.3, (SIZE, WIDTH)), dice.normal(0, 0.4, (SIZE, WIDTH))
    embedding[:, 0] = 1  # The norm makes that about 2.6.
    head[:, 0] = (20 - 2 * np.log(ranks)) / 2.6
    tensors = {"token_embd": embedding, "output": head}
    for name in ("output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"):
        tensors[name] = np.ones(WIDTH)
    for name in ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"):
        tensors[f"blk.0.{name}"] = dice.normal(0, 0.01, (WIDTH, WIDTH))
    for name, values in tensors.items():
        writer.add_tensor(f"{name}.weight", values.astype(np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def save() -> Path:
    path = cache_folder() / "wide-1.gguf"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}.partial")
        write(draft)
        draft.rename(path)
    return path


if __name__ == "__main__":
    print(save())
