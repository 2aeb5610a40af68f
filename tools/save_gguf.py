"""Writes a Hugging Face model as a GGUF file for llama.cpp, once, and prints its path in the kbt cache.

    tools/python tools/save_gguf.py HuggingFaceTB/SmolLM2-135M-Instruct --type q8_0

It knows the kinds of model that kbt is tested with: GPT-2's and SmolLM2's.
"""

import argparse
import json
import os
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import transformers
from save_rows import cache_folder

MODEL = "openai-community/gpt2"
TYPES = {"f32": "ALL_F32", "f16": "MOSTLY_F16", "q8_0": "MOSTLY_Q8_0", "q4_0": "MOSTLY_Q4_0"}
# By architecture, llama.cpp's name for how the tokenizer splits a text before it merges.
SPLITTERS = {"gpt2": "gpt-2", "llama": "smollm"}


def _write_shape(config: Any, writer: gguf.GGUFWriter) -> None:
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_head_count(config.num_attention_heads)
    if config.model_type == "gpt2":
        writer.add_feed_forward_length(4 * config.hidden_size)
        writer.add_layer_norm_eps(config.layer_norm_epsilon)
    else:
        writer.add_feed_forward_length(config.intermediate_size)
        writer.add_head_count_kv(config.num_key_value_heads)
        writer.add_layer_norm_rms_eps(config.rms_norm_eps)
        writer.add_rope_freq_base(config.rope_parameters["rope_theta"])


def _write_tokenizer(config: Any, tokenizer: Any, writer: gguf.GGUFWriter) -> None:
    whole = json.loads(tokenizer.backend_tokenizer.to_str())
    ids = whole["model"]["vocab"]
    special = {token["id"] for token in whole["added_tokens"] if token["special"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(SPLITTERS[config.model_type])
    writer.add_token_list(sorted(ids, key=ids.get))
    writer.add_token_types(
        [gguf.TokenType.CONTROL if i in special else gguf.TokenType.NORMAL for i in range(len(ids))]
    )
    writer.add_token_merges([" ".join(pair) for pair in whole["model"]["merges"]])
    writer.add_bos_token_id(config.bos_token_id)
    writer.add_eos_token_id(config.eos_token_id)
    writer.add_add_bos_token(False)
    if tokenizer.chat_template:
        writer.add_chat_template(tokenizer.chat_template)


def _laid_out(name: str, array: Any, config: Any) -> Any:
    if array.ndim == 2 and ".h." in name:
        return array.T  # GPT-2's layers store their matrices the other way round.
    if "q_proj" in name or "k_proj" in name:
        # transformers rotates the two halves of a head together, and llama.cpp neighbours.
        return array.reshape(-1, 2, config.head_dim // 2, array.shape[1]).swapaxes(1, 2)
    return array


def write(model: Any, writer: gguf.GGUFWriter, tokenizer: str = MODEL, type: str = "f32") -> None:
    """Writes the shape and the weights of a model, with the tokenizer of that name."""
    config = model.config
    _write_shape(config, writer)
    _write_tokenizer(config, transformers.AutoTokenizer.from_pretrained(tokenizer), writer)
    writer.add_file_type(gguf.LlamaFileType[TYPES[type]])
    architecture = gguf.MODEL_ARCH[config.model_type.upper()]
    names = gguf.get_tensor_name_map(architecture, config.num_hidden_layers)
    for name, tensor in model.named_parameters():
        array = np.ascontiguousarray(_laid_out(name, tensor.detach().float().numpy(), config))
        is_matrix = array.ndim > 1 and "wpe" not in name
        kind = gguf.GGMLQuantizationType[type.upper() if is_matrix else "F32"]
        writer.add_tensor(
            names.get_name(name, try_suffixes=(".weight", ".bias")),
            gguf.quantize(array.reshape(-1, array.shape[-1]) if array.ndim > 2 else array, kind),
            raw_dtype=kind,
        )
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def save(name: str = MODEL, type: str = "f32") -> Path:
    """The path of the model's GGUF file, which it makes if it is not there."""
    path = cache_folder() / f"{name.replace('/', '--')}.{type}.gguf"
    if not path.exists():
        model = transformers.AutoModelForCausalLM.from_pretrained(name)
        if (kind := model.config.model_type) not in SPLITTERS:
            raise SystemExit(f"error: {name} is a {kind}; use llama.cpp's own converter")
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}.partial")
        write(model, gguf.GGUFWriter(draft, kind), name, type)
        draft.rename(path)
    return path


def main() -> None:
    """Runs the command."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", nargs="?", default=MODEL)
    parser.add_argument("--type", choices=TYPES, default="f32", help="of the matrices")
    arguments = parser.parse_args()
    print(save(arguments.model, arguments.type))


if __name__ == "__main__":
    main()
