"""Pretrained models work from their stock configs, directly and in pipelines."""

import re
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers

import kbt
from kbt.transformers import attach, generate

TONE = (np.sin(0.2 * np.arange(16_000)) / 10).astype(np.float32)


@pytest.fixture(scope="module")
def manual():
    """The variables that the manual's examples leave behind."""
    section = Path("docs/python-engines.md").read_text().split("\n## ")[1]
    examples = re.findall(r"```python\n(.*?)```", section, re.S)
    assert len(examples) == 4
    variables = {}
    for example in examples:
        exec(example, variables)
    return variables


def test_a_chat_pipeline_applies_its_temperature_once(manual):
    pipe = manual["pipe"]
    del pipe.model.generate
    chat = [{"role": "user", "content": "Name a colour."}]
    settings = {"temperature": 0.5, "max_new_tokens": 1}
    settings |= {"output_scores": True, "return_dict_in_generate": True}

    def probabilities(**more):
        [result] = pipe(chat, **settings, **more)
        return torch.tensor(result["scores"]).softmax(-1)

    expected = probabilities()
    torch.testing.assert_close(probabilities(custom_generate=generate), expected)
    attach(pipe.model)
    torch.testing.assert_close(probabilities(seed=1), expected)


def test_a_pipeline_streams_and_stops_at_a_string(manual):
    pipe, tokenizer = manual["pipe"], manual["tokenizer"]
    attach(pipe.model, seed=1)
    streamer = transformers.TextIteratorStreamer(tokenizer, timeout=5)
    settings = {"stop_strings": "five", "tokenizer": tokenizer, "max_new_tokens": 9, "top_k": 1}
    [result] = pipe("one, two, three,", streamer=streamer, **settings)
    assert "".join(streamer) == result["generated_text"] == "one, two, three, four, five"


@pytest.fixture(scope="module")
def listener():
    return transformers.pipeline("automatic-speech-recognition", "openai/whisper-tiny")


@pytest.mark.parametrize(("timestamps", "expected"), [(False, [291]), (True, [50364, 291, 50464])])
def test_whisper_keeps_its_own_processors(listener, timestamps, expected):
    inputs = listener.feature_extractor(TONE, sampling_rate=16_000, return_tensors="pt")
    tokens = generate(listener.model, **inputs, language="en", return_timestamps=timestamps)
    assert tokens.tolist() == [expected]


def test_whisper_in_a_pipeline(listener):
    settings = {"language": "en", "num_beams": 1}
    expected = listener(TONE, return_timestamps=True, generate_kwargs=settings)
    attach(listener.model)
    assert listener(TONE, return_timestamps=True, generate_kwargs=settings) == expected
    with pytest.raises(kbt.BadArgument, match="num_beams=1"):
        listener(TONE, generate_kwargs={"language": "en"})


def test_t5_translates():
    tokenizer = transformers.AutoTokenizer.from_pretrained("google-t5/t5-small")
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained("google-t5/t5-small")
    texts = [f"translate English to German: {text}" for text in ("The ship is late.", "Thanks.")]
    inputs = tokenizer(texts, return_tensors="pt", padding=True)
    tokens = generate(model, **inputs)
    assert tokens.equal(model.generate(**inputs))
    assert "Schiff" in tokenizer.decode(tokens[0])
