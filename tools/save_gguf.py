"""Writes a Hugging Face model as a GGUF file for llama.cpp, once, and prints its path in the kbt cache.

    tools/python tools/save_gguf.py HuggingFaceTB/SmolLM2-135M-Instruct --type q8_0

It runs llama.cpp's own converter, from the source that tools/llama downloads.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import transformers
from save_rows import cache_folder

MODEL = "openai-community/gpt2"


def write(model: Any, path: Path, name: str | None = None, type: str = "f32") -> None:
    """Converts a model that was loaded by this name, or else gives it GPT-2's tokenizer."""
    llama = Path(__file__).resolve().with_name("llama")
    source = subprocess.check_output([llama, "source"], text=True).strip()
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        model.save_pretrained(folder)
        transformers.AutoTokenizer.from_pretrained(name or MODEL).save_pretrained(folder)
        if name:  # Saving renames some of the config's values, which the converter then misreads.
            shutil.copyfile(
                transformers.utils.cached_file(name, "config.json"), f"{folder}/config.json"
            )
        draft = Path(folder, "model.gguf")
        flags = ["--outtype", type, "--outfile", str(draft), "--model-name", path.stem]
        command = [sys.executable, f"{source}/convert_hf_to_gguf.py", folder, *flags]
        result = subprocess.run(command, capture_output=True, text=True)
        if result.returncode != 0:
            sys.exit(f"error: llama.cpp's converter failed:\n{result.stderr[-2000:]}")
        draft.rename(path)


def save(name: str = MODEL, type: str = "f32") -> Path:
    """The path of the model's GGUF file, which it makes if it is not there."""
    path = cache_folder() / "gguf" / f"{name.replace('/', '--')}.{type}.gguf"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        write(transformers.AutoModelForCausalLM.from_pretrained(name), path, name, type)
    return path


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", nargs="?", default=MODEL)
    parser.add_argument("--type", choices=["f32", "f16", "bf16", "q8_0"], default="f32")
    arguments = parser.parse_args()
    print(save(arguments.model, arguments.type))
