"""The guide's three loops print what it says, with a real chat model."""

import re
import subprocess
from pathlib import Path

import pytest
import save_gguf

GUIDE = Path("docs/guide.md").read_text()


def block(language):
    return re.search(rf"```{language}\n(.*?)```", GUIDE, re.S)[1]


def expect_the_guides_chat(printed):
    """The engines' logits differ a little, so a logprob may round the other way."""
    got, wanted = (re.findall(r"(.*) \[logprob (.*)\]", each) for each in (printed, block("text")))
    assert len(wanted) == 2 and [text for text, _ in got] == [text for text, _ in wanted]
    assert [float(x) for _, x in got] == pytest.approx([float(x) for _, x in wanted], abs=0.11)


def test_python(capsys):
    exec(block("python"), {})
    expect_the_guides_chat(capsys.readouterr().out)


@pytest.mark.parametrize("language", ["c", "cpp"])
def test_compiled(language):
    model = save_gguf.save("HuggingFaceTB/SmolLM2-135M-Instruct")
    program = f"examples/guide/loop_in_{language}"
    expect_the_guides_chat(subprocess.check_output([program, model], text=True))
