"""Writes GPT-2 as a float32 GGUF file for llama.cpp, once, and prints its path in the kbt cache."""

import json
from typing import Any

import gguf
import numpy as np
import transformers
from save_rows import cache_folder

MODEL = "openai-community/gpt2"


def write(model: Any, writer: gguf.GGUFWriter) -> None:
    """Writes the shape and the weights of a model of GPT-2's kind, with GPT-2's tokenizer."""
    config = model.config
    writer.add_block_count(config.n_layer)
    writer.add_context_length(config.n_positions)
    writer.add_embedding_length(config.n_embd)
    writer.add_feed_forward_length(4 * config.n_embd)
    writer.add_head_count(config.n_head)
    writer.add_layer_norm_eps(config.layer_norm_epsilon)

    bpe = json.loads(transformers.AutoTokenizer.from_pretrained(MODEL).backend_tokenizer.to_str())[
        "model"
    ]
    pieces = sorted(bpe["vocab"], key=bpe["vocab"].get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list(pieces)
    writer.add_token_types(
        [
            gguf.TokenType.CONTROL if i == config.eos_token_id else gguf.TokenType.NORMAL
            for i in range(len(pieces))
        ]
    )
    writer.add_token_merges([" ".join(pair) for pair in bpe["merges"]])
    writer.add_bos_token_id(config.bos_token_id)
    writer.add_eos_token_id(config.eos_token_id)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.GPT2, config.n_layer)
    for name, tensor in model.named_parameters():
        array = tensor.detach().numpy()
        if array.ndim == 2 and ".h." in name:
            array = array.T  # GPT-2's layers store their matrices the other way round.
        writer.add_tensor(
            names.get_name(name, try_suffixes=(".weight", ".bias")),
            np.ascontiguousarray(array),
        )
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def main() -> None:
    """Runs the command."""
    path = cache_folder() / "gpt2.gguf"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(".partial")
        write(
            transformers.AutoModelForCausalLM.from_pretrained(MODEL), gguf.GGUFWriter(draft, "gpt2")
        )
        draft.rename(path)
    print(path)


if __name__ == "__main__":
    main()
