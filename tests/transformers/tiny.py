"""Tiny models with random weights, each with a batch of inputs. Their ids run to 47."""

import functools

import torch
import transformers

SIZE = 48
PAD, BOS, EOS, IMAGE = 0, 1, 2, 47
IDS = {"vocab_size": SIZE, "pad_token_id": PAD, "bos_token_id": BOS, "eos_token_id": EOS}
LAYERS = {
    "hidden_size": 16,
    "intermediate_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
}
VISION = LAYERS | {"image_size": 8, "patch_size": 4}
SEQ2SEQ = {
    "d_model": 16,
    "encoder_layers": 1,
    "decoder_layers": 1,
    "encoder_attention_heads": 2,
    "decoder_attention_heads": 2,
    "encoder_ffn_dim": 16,
    "decoder_ffn_dim": 16,
}


def _whisper():
    config = transformers.WhisperConfig(
        **IDS,
        **SEQ2SEQ,
        num_mel_bins=4,
        max_source_positions=8,
        decoder_start_token_id=BOS,
        begin_suppress_tokens=[5, EOS],
    )
    return transformers.WhisperForConditionalGeneration(config)


BUILDERS = {
    "gpt2": lambda: transformers.GPT2LMHeadModel(transformers.GPT2Config(**IDS, **LAYERS)),
    "llama": lambda: transformers.LlamaForCausalLM(transformers.LlamaConfig(**IDS, **LAYERS)),
    "mamba": lambda: transformers.MambaForCausalLM(
        transformers.MambaConfig(**IDS, hidden_size=16, num_hidden_layers=1, state_size=4)
    ),
    "t5": lambda: transformers.T5ForConditionalGeneration(
        transformers.T5Config(
            **IDS, d_model=16, d_kv=8, d_ff=16, num_layers=1, num_heads=2, decoder_start_token_id=0
        )
    ),
    "bart": lambda: transformers.BartForConditionalGeneration(
        transformers.BartConfig(**IDS, **SEQ2SEQ, decoder_start_token_id=EOS)
    ),
    "whisper": _whisper,
    "blip": lambda: transformers.BlipForConditionalGeneration(
        transformers.BlipConfig(
            text_config=IDS | LAYERS | {"sep_token_id": EOS}, vision_config=VISION
        )
    ),
    "llava": lambda: transformers.LlavaForConditionalGeneration(
        transformers.LlavaConfig(
            text_config=transformers.LlamaConfig(**IDS, **LAYERS),
            vision_config=transformers.CLIPVisionConfig(**VISION),
            image_token_index=IMAGE,
            vision_feature_layer=-1,
        )
    ),
}


@functools.cache
def model(name):
    torch.manual_seed(0)
    built = BUILDERS[name]().eval()
    with torch.no_grad():
        for weights in built.parameters():  # The usual small weights repeat one token for ever.
            if weights.ndim > 1:
                weights.normal_(0, 0.4)
    return built


def inputs(name, dice):
    """Keywords for generate: one to three rows, which are often padded."""
    torch.manual_seed(dice.getrandbits(32))
    rows = dice.randint(1, 3)
    if name == "whisper":
        return {"input_features": torch.randn(rows, 4, 16)}
    if name == "blip":
        return {"pixel_values": torch.randn(rows, 3, 8, 8)}
    width = dice.randint(1, 5)
    ids = torch.randint(3, 12, (rows, width))
    for row in ids[1:]:
        row[: dice.randrange(width)] = PAD
    more = {}
    if name == "llava":
        ids = torch.cat([ids, torch.full((rows, 4), IMAGE)], dim=1)
        more = {"pixel_values": torch.randn(rows, 3, 8, 8)}
    if name in ("llama", "t5") and dice.random() < 0.2:
        embeds = model(name).get_input_embeddings()(ids).detach()
        return {"inputs_embeds": embeds, "attention_mask": (ids != PAD).long()}
    return {"input_ids": ids, "attention_mask": (ids != PAD).long(), **more}
