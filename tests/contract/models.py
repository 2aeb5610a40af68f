"""The models that every engine runs: SmolLM2, and a tiny one with a SentencePiece vocabulary."""

import contextlib
import functools
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

import save_gguf
import tokenizers
import torch
import transformers
from huggingface_hub import hf_hub_download
from save_rows import cache_folder

WORDS = "oak elm ash fir yew pine birch cedar maple willow alder hazel larch rowan holly beech"


@dataclass(frozen=True)
class Model:
    folder: Path
    gguf: Path

    @functools.cached_property
    def tokenizer(self):
        return transformers.AutoTokenizer.from_pretrained(self.folder)


def _tokenizer():
    """Each word, and each start of one, is a token both with and without a space."""
    words = [space + word for word in WORDS.split() for space in ("", "▁")]
    merges = sorted(
        {(w[:n], w[n]) for w in words for n in range(1, len(w))},
        key=lambda m: (m[0][0] != "▁", len(m[0]), m),
    )
    pieces = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    pieces += [*map("".join, merges), *sorted({*"".join(words)})]
    ids = {piece: i for i, piece in enumerate(pieces)}
    core = tokenizers.Tokenizer(tokenizers.models.BPE(ids, merges, byte_fallback=True))
    core.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    steps = tokenizers.decoders
    core.decoder = steps.Sequence([steps.Replace("▁", " "), steps.ByteFallback(), steps.Fuse()])
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=core, unk_token="<unk>", bos_token="<s>", eos_token="</s>"
    )


def _write(folder):
    tokenizer = _tokenizer()
    sizes = {"hidden_size": 64, "intermediate_size": 64, "num_attention_heads": 1}
    config = transformers.LlamaConfig(vocab_size=len(tokenizer), num_hidden_layers=1, **sizes)
    torch.manual_seed(0)
    model = transformers.LlamaForCausalLM(config)
    with torch.no_grad():  # The first feature is constant, and holds back bytes and the end.
        model.model.embed_tokens.weight.normal_(0, 1)[:, 0] = 8
        model.lm_head.weight.normal_(0, 0.25)[:, 0] = 0
        model.lm_head.weight[:259, 0] = -6
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    save_gguf.write(model, folder / "model.gguf", str(folder))


@functools.cache
def tiny():
    folder = cache_folder() / "contract-1"
    if not folder.exists():
        draft = Path(tempfile.mkdtemp(dir=folder.parent))
        _write(draft)
        with contextlib.suppress(OSError):  # Another engine's test has just made it.
            draft.rename(folder)
        shutil.rmtree(draft, ignore_errors=True)
    return Model(folder, folder / "model.gguf")


@functools.cache
def real():
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    files = ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"]
    paths = [Path(hf_hub_download(name, file)) for file in files]
    return Model(paths[0].parent, save_gguf.save(name))
