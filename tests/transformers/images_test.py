"""An image pipeline samples through kbt. This needs Pillow, so releases_test runs it."""

import copy

import PIL.Image
import tiny
import transformers

from kbt.transformers import attach


def test_blip_in_a_pipeline(tmp_path):
    words = ["[PAD]", "[CLS]", "[SEP]", "[UNK]", "[MASK]"] + [f"w{i}" for i in range(5, tiny.SIZE)]
    (tmp_path / "vocab.txt").write_text("\n".join(words))
    processor = transformers.BlipProcessor(
        transformers.BlipImageProcessor(size={"height": 8, "width": 8}),
        transformers.BertTokenizer.from_pretrained(tmp_path),
    )
    model = copy.deepcopy(tiny.model("blip"))
    pipe = transformers.pipeline("image-text-to-text", model=model, processor=processor)

    def caption(**settings):
        image = PIL.Image.new("RGB", (8, 8), "red")
        [result] = pipe(image, text="w5", generate_kwargs={"max_new_tokens": 3, **settings})
        return result["generated_text"]

    expected = caption()
    attach(model)
    assert caption() == expected
    assert caption(kbt_options={"allowed_token_ids": [9]}).endswith("w9 w9 w9")
