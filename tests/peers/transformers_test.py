"""The transformers dialect gives the distribution that `generate` draws from, on real rows."""

import json
import random
import subprocess

import numpy as np
import torch
import transformers

ROWS = np.load("tests/data/gpt2/logits.npy")
VOCAB_SIZE = ROWS.shape[1]

# The peer rounds logits near -100 to float32 after dividing them, and sums in float32.
ROUNDING = 1e-4
MORE = {"top_p": 1, "typical_p": 1, "top_h": 1, "min_p": -1, "epsilon_cutoff": -1, "eta_cutoff": -1}


def random_config(dice, favourites):
    def text(longest):
        return dice.choices(favourites, k=dice.randint(1, longest))

    choices = {
        "temperature": dice.uniform(0.4, 2),
        "top_k": dice.choice([0, 0, 0, 1, 5, 300]),
        "top_p": dice.uniform(0.1, 0.99),
        "min_p": dice.uniform(0, 0.2),
        "typical_p": dice.uniform(0.2, 0.99),
        "top_h": dice.uniform(0.1, 0.99),
        "epsilon_cutoff": 10 ** dice.uniform(-5, -1),
        "eta_cutoff": 10 ** dice.uniform(-5, -1),
        "repetition_penalty": dice.uniform(0.98, 1.05),
        "no_repeat_ngram_size": dice.randint(1, 4),
        "bad_words_ids": [text(3), text(3), [VOCAB_SIZE - 2]],
        "sequence_bias": [[text(2), dice.uniform(-3, 3)] for _ in range(3)],
        "suppress_tokens": text(1),
        "begin_suppress_tokens": text(2),
        "min_new_tokens": dice.randint(0, 2),
        "min_length": dice.randint(0, 30),
    }
    config = {k: v for k, v in choices.items() if dice.random() < (0.6 if k == "top_k" else 0.25)}
    # Token 0 is no favourite; the peer takes it for a mistake in sequence_bias.
    return config | {
        "do_sample": dice.random() < 0.95,
        "eos_token_id": dice.choice([favourites[0], text(2)]),
    }


def last_step_of_generate(model, row, config, prompt):
    """Has the model give this row at each step. Returns the output before the last, and its scores."""
    logits = torch.from_numpy(row)[None, None]
    with model.lm_head.register_forward_hook(lambda *_: logits.clone()):
        result = model.generate(
            torch.tensor([prompt]),
            attention_mask=torch.ones(1, len(prompt), dtype=torch.long),
            generation_config=transformers.GenerationConfig(
                **config,
                max_new_tokens=2,
                pad_token_id=0,
                output_scores=True,
                return_dict_in_generate=True,
            ),
        )
    scores = result.scores[-1][0].double()
    if not config["do_sample"]:
        scores = torch.where(torch.arange(VOCAB_SIZE) == scores.argmax(), 0.0, -torch.inf)
    ids = torch.nonzero(scores > -torch.inf)[:, 0]
    return (
        result.sequences[0, len(prompt) : -1].tolist(),
        ids.numpy(),
        scores.softmax(0)[ids].numpy(),
    )


def kbt_probs(row_file, config, prompt, output):
    command = [
        "kbt",
        "probs",
        row_file,
        "--json",
        "--dialect",
        "transformers",
        "--options",
        json.dumps(config),
    ]
    command += ["--prompt", str(prompt), "--output", str(output)]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def test_random_configs_on_real_rows(tmp_path):
    transformers.logging.set_verbosity_error()
    torch.manual_seed(0)
    shape = transformers.GPT2Config(vocab_size=VOCAB_SIZE, n_embd=4, n_layer=1, n_head=1)
    model = transformers.GPT2LMHeadModel(shape).eval()
    for i, row in enumerate(ROWS):
        np.save(tmp_path / f"{i}.npy", row)

    on_boundary = 0
    cases = 1100
    for seed in range(cases):
        dice = random.Random(seed)
        row, row_file = ROWS[seed % len(ROWS)], tmp_path / f"{seed % len(ROWS)}.npy"
        favourites = [int(i) for i in np.argsort(-row)[:4] if i > 0]
        config = random_config(dice, favourites)
        prompt = dice.choices(favourites, k=dice.randint(3, 20))
        output, ids, probabilities = last_step_of_generate(model, row, config, prompt)
        ours = kbt_probs(row_file, config, prompt, output)

        # The peer breaks ties as its sort happens to, so compare logits and not ids.
        if np.array_equal(np.sort(row[ids]), np.sort(row[ours["ids"]])):
            np.testing.assert_allclose(
                ours["probabilities"],
                np.sort(probabilities)[::-1],
                rtol=ROUNDING,
                err_msg=f"{seed}: {config}",
            )
            continue
        on_boundary += 1
        fewest, most = sorted(
            kbt_probs(
                row_file,
                config
                | {k: v * (1 + sign * MORE[k] * ROUNDING) for k, v in config.items() if k in MORE},
                prompt,
                output,
            )["kept"]
            for sign in (-1, 1)
        )
        assert fewest < most and fewest <= len(ids) <= most, f"{seed}: {config}"
    print(
        f"{cases - on_boundary} configs kept the same tokens; {on_boundary} sat on a float32 boundary"
    )
    assert cases - on_boundary >= 1000
