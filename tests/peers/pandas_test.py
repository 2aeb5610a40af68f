"""The command reads files as NumPy, pandas and PyTorch save them, and csv reads what it writes."""

import csv
import io
import json
import subprocess

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch

ROWS = np.array([[2, 0]] * 4, np.float32)
LABELS = [0, 0, 0, 1]
WORDS = ["no", "no", "no", "yes"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("rows.npy", ROWS)


def kbt(command, status=0):
    result = subprocess.run(["kbt", *command.split()], capture_output=True, text=True)
    assert result.returncode == status, result.stderr
    return result


def temperature(arguments):
    return json.loads(kbt(f"calibrate --json {arguments}").stdout)["temperature"]


def save(array):
    with open("labels", "wb") as file:
        np.save(file, array)


def titled(text):
    with open("labels", "w") as file:
        file.write("Answers of run 7\n\n" + text)


@pytest.mark.parametrize(
    "write",
    [
        lambda: save(LABELS),
        lambda: save(np.array(LABELS, ">i2")[:, None]),
        lambda: save(np.array(LABELS, np.float16).reshape(2, 2, order="F").T),
        lambda: save(np.array(LABELS, bool)),
        lambda: save(np.array(LABELS) * 2 - 1),
        lambda: save(["nö", "nö", "nö", "yes"]),
        lambda: save(np.array(WORDS, "S")),
        lambda: np.savetxt("labels", LABELS, header="label"),
        lambda: pd.Series(LABELS).to_csv("labels"),
        lambda: pd.Series(WORDS).to_csv("labels"),
        lambda: pd.Series(WORDS).to_csv("labels", header=False),
        lambda: pd.Series(WORDS, [7, 3, 9, 4], name="true label").to_csv("labels", sep="\t"),
        lambda: pd.Series(LABELS, name="y").to_csv("labels", index=False),
        lambda: pd.Series(WORDS, name="y").to_csv("labels", quoting=csv.QUOTE_ALL),
        lambda: pd.DataFrame(np.reshape(LABELS, (2, 2))).to_csv("labels"),
        lambda: titled(pd.Series(WORDS, name="answer").to_csv()),
        lambda: titled("\n".join(WORDS)),
    ],
)
def test_labels_as_they_are_saved(write):
    write()
    assert temperature("rows.npy --labels labels") == pytest.approx(1.8205, abs=1e-4)


def test_labels_that_could_mean_two_things_or_cannot_be_read():
    pd.Series(LABELS).to_csv("labels", index=False)
    assert "pandas' name for the column" in kbt("calibrate rows.npy --labels labels", 1).stderr
    pd.Series([None] * 4).to_csv("labels")
    assert "line 2: the label is empty" in kbt("calibrate rows.npy --labels labels", 1).stderr
    pd.DataFrame({"text": list("abcd"), "y": WORDS}).to_csv("labels")
    assert "only the column of labels" in kbt("calibrate rows.npy --labels labels", 1).stderr
    save(pd.Series(WORDS).to_numpy(object))
    assert "astype(str)" in kbt("calibrate rows.npy --labels labels", 1).stderr


def test_a_label_of_minus_100_skips_its_row():
    np.save("rows.npy", np.vstack([[np.nan, 0], ROWS]))
    save([-100, *LABELS])
    assert temperature("rows.npy --labels labels") == pytest.approx(1.8205, abs=1e-4)
    assert "skipped 1 row" in kbt("calibrate rows.npy --labels labels").stderr
    np.save("odds.npy", [9, -3, -3, -3, 3, 3, 3])
    save([-100, 0, 0, 1, 0, 1, 1])
    assert temperature("odds.npy --platt --labels labels") == pytest.approx(3 / np.log(2))


@pytest.mark.parametrize("shape", [(24, 5), (24, 1, 5), (4, 6, 5), (2, 3, 4, 5)])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["<f2", ">f8", "i8"])
def test_any_shape_and_order_is_rows(shape, order, dtype):
    rows = np.random.default_rng(1).permutation(120).reshape(24, 5)
    np.save("rows.npy", np.array(rows.reshape(shape), dtype, order=order))
    assert kbt("sample rows.npy --temperature 0").stdout.split() == [str(t) for t in rows.argmax(1)]


def test_other_formats_are_named_with_a_line_that_converts_them():
    tensor = torch.tensor(ROWS)
    np.savez_compressed("x.npz", rows=ROWS)
    torch.save(tensor, "x.pt")
    safetensors.torch.save_file({"rows": tensor}, "x.safetensors")
    for name in ("x.npz", "x.pt", "x.safetensors"):
        error = kbt(f"sample {name}", 1).stderr
        assert f"{name[1:]} file" in error
        modules = {"numpy": np, "torch": torch, "safetensors": safetensors}
        eval(error.split("convert it with ")[1], modules | {"FILE": name, "NAME": "rows"})
        assert np.array_equal(np.load("x.npy"), ROWS)


def test_probabilities_in_place_of_logits_are_not_fitted():
    save(LABELS)
    assert kbt("calibrate rows.npy --labels labels").stderr == ""
    np.save("rows.npy", [[0.880797, 0.119203]] * 4)
    assert "look like probabilities" in kbt("calibrate rows.npy --labels labels", 1).stderr
    assert "give their logs" in kbt("calibrate rows.npy --platt --labels labels", 1).stderr
    assert "look like probabilities" in kbt("probs rows.npy").stderr


@pytest.mark.parametrize(
    "kind, given", [("", [[0.9, 0.1]] * 4), ("--platt", [[0.9, 0.1]] * 4), ("--platt", [[0.9]] * 8)]
)
def test_a_saved_fit_is_not_applied_to_probabilities(kind, given):
    np.save("rows.npy", [[2, 0]] * 4 + [[0, 2]] * 4)
    save(LABELS + [1, 1, 1, 0])
    kbt(f"calibrate rows.npy {kind} --labels labels --save fit")
    assert kbt("calibrate rows.npy --load fit").stderr == ""
    np.save("rows.npy", given)
    refusal = kbt("calibrate rows.npy --load fit", 1)
    assert "look like probabilities" in refusal.stderr and refusal.stdout == ""


@pytest.mark.parametrize("labels", [[0, 1], ["no", "yes"], [False, True]])
@pytest.mark.parametrize("saving", [{}, {"index": False, "sep": ";", "decimal": ","}])
def test_labels_in_a_column_give_the_fit_of_labels_in_a_file(labels, saving):
    table = pd.DataFrame({"label": labels * 3, "score": [-2.5, 1.5, 0.5, -0.25, -1.0, 3.0]})
    table.to_csv("judged.csv", **saving)
    table.score.to_csv("scores", index=False)
    table.label.to_csv("labels", index=False)
    wanted = kbt("calibrate scores --platt --labels labels --json").stdout
    assert kbt("calibrate judged.csv --platt --label label --json").stdout == wanted
    assert "--label " in kbt("calibrate judged.csv --platt", 1).stderr
    kbt("calibrate judged.csv --platt --labels labels", 1)


def test_the_header_of_two_columns_is_not_drawn_from():
    pd.DataFrame([[5.25, 1.5], [0.5, 6.75]]).to_csv("two.csv", index=False)
    done = kbt("sample two.csv --temperature 0")
    assert done.stdout.split() == ["0", "1"] and "column numbers" in done.stderr


def test_a_table_comes_back_from_predict_as_text():
    table = pd.DataFrame({"=x": [-1, 1, 2, 3], 'say "y"': [0, 2, 1, 1], "c": ["@a", '+"b"'] * 2})
    table.to_csv("table.csv", index=False)
    kbt("fit table.csv --l2 1 --save model.json")
    table.insert(0, "note", ["two\nlines", "-1+1", "a,=b", "-inf"])
    table.to_csv("table.csv", index=False)
    printed = kbt("predict model.json table.csv").stdout
    rows = list(csv.reader(io.StringIO(printed), delimiter="\t"))
    assert rows[0] == ["note", "'=x", 'say "y"', "c", "p", "class"]
    assert [row[0] for row in rows[1:]] == ["two\\nlines", "'-1+1", "a,=b", "'-inf"]
    assert [rows[1][1], rows[1][3], rows[2][3]] == ["-1", "'@a", '\'+"b"']
    with open("again.tsv", "w") as file:
        file.write(printed)
    assert (
        kbt("predict model.json again.tsv --json").stdout
        == kbt("predict model.json table.csv --json").stdout
    )


def test_flags_are_features_and_an_index_with_no_heading_gets_a_note():
    table = pd.DataFrame({"x": [5, 1, 2, 3], "flag": [True, False, False, True], "y": [0, 1] * 2})
    table.to_csv("flags.csv", index=False)
    table.astype(int).to_csv("numbers.csv", index=False)
    assert kbt("fit flags.csv --l2 1 --json").stdout == kbt("fit numbers.csv --l2 1 --json").stdout
    pd.DataFrame(ROWS).to_csv("rows.csv", header=False)
    assert "remove it if it is an index" in kbt("probs rows.csv").stderr


def test_a_table_as_npy():
    table = np.array([[0, 1, 0], [1, 0.1, 1], [2, 2, 0], [3, 1, 1]])
    np.save("table.npy", np.asfortranarray(table))
    np.savetxt("table.txt", table, fmt="%g")
    assert kbt("fit table.npy --l2 1 --json").stdout == kbt("fit table.txt --l2 1 --json").stdout


def test_csv_reads_the_tokens_that_sample_prints():
    texts = ['"', 'a"b', '""', ","]
    with open("vocab.json", "w") as file:
        json.dump({text: i for i, text in enumerate(texts)}, file)
    np.save("rows.npy", 9 * np.eye(4))
    printed = kbt("sample rows.npy --temperature 0 --vocab vocab.json").stdout
    assert [text for _, text in csv.reader(io.StringIO(printed), delimiter="\t")] == texts


def test_a_feature_may_be_yes_and_no():
    frame = pd.DataFrame({"smokes": ["Yes", "No"] * 6, "ill": [1, 0, 1, 0, 0, 0, 1, 1, 1, 0, 0, 0]})
    frame.to_csv("words.csv", index=False)
    frame.assign(smokes=[1, 0] * 6).to_csv("numbers.csv", index=False)
    assert kbt("fit --json words.csv").stdout == kbt("fit --json numbers.csv").stdout
