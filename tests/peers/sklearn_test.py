"""`kbt fit` finds scikit-learn's coefficients, and a linear program's verdict on separation."""

import json
import subprocess

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression

import kbt


def kbt_fit(features, labels, l2):
    table = "".join(",".join(map(repr, row)) + "\n" for row in np.c_[features, labels].tolist())
    command = ["kbt", "fit", "-", "--json", "--l2", str(l2)]
    return json.loads(
        subprocess.run(command, input=table, text=True, check=True, stdout=subprocess.PIPE).stdout
    )


@pytest.mark.parametrize("l2", [0.01, 1, 100])
def test_breast_cancer_unscaled(l2):
    features, labels = load_breast_cancer(return_X_y=True)
    # Its default solver, lbfgs, stops short of the optimum on these unscaled features.
    peer = LogisticRegression(C=1 / l2, solver="newton-cholesky", tol=1e-12).fit(features, labels)
    fit = kbt_fit(features, labels, l2)
    assert fit["converged"]
    ours, theirs = np.r_[fit["weights"], fit["bias"]], np.r_[peer.coef_[0], peer.intercept_]
    print(f"l2 {l2}: coefficients differ by at most {np.abs(ours / theirs - 1).max():.1e}")
    np.testing.assert_allclose(ours, theirs, rtol=1e-4)


def is_separated(features, labels):
    """Whether some direction gives no point a negative margin, and the points a positive sum."""
    signed = np.c_[features, np.ones(len(labels))] * (2 * labels - 1)[:, None]
    return (
        -linprog(-signed.sum(0), A_ub=-signed, b_ub=np.zeros(len(labels)), bounds=(-1, 1)).fun
        > 1e-6
    )


def test_separation_on_small_integer_tables():
    verdicts = []
    for seed in range(600):
        dice = np.random.default_rng(seed)
        features = dice.integers(
            0, dice.integers(2, 5), (dice.integers(4, 40), dice.integers(1, 6))
        ).astype(float)
        field = (features - features.mean(0)) @ dice.normal(0, 2, features.shape[1])
        labels = (field + dice.logistic(size=len(field)) > 0).astype(int)
        if len(set(labels)) == 2:
            verdicts.append(is_separated(features, labels))
            fit = kbt_fit(features, labels, 0)
            assert (fit["separated"], fit["converged"]) == (verdicts[-1], not verdicts[-1]), seed
    assert 100 < sum(verdicts) < len(verdicts) - 100


def test_breast_cancer_is_separated():
    features, labels = load_breast_cancer(return_X_y=True)
    assert is_separated(features / features.std(0), labels)
    assert kbt_fit(features, labels, 0)["separated"]


@pytest.mark.parametrize(
    "no, yes", [("no", "Yes"), ("incorrect", "correct"), (-1, 1), ("1", "2"), (b"N", b"Y")]
)
def test_labels_are_read_as_the_command_reads_them(no, yes):
    scores = np.array([-2.5, 1.5, 0.5, -0.25, -1, 3])
    bits, labels = [0, 1] * 3, [no, yes] * 3
    fit = kbt.two_token.calibrate_log_odds(scores, labels)
    assert fit.slope == kbt.two_token.calibrate_log_odds(scores, bits).slope
    # Held-out labels mean what the fit's did, even if they are all alike.
    assert fit.evaluate([3], [yes]).after.loss < 0.2 < fit.evaluate([3], np.array([no])).after.loss
    model = kbt.two_token.fit_logistic(scores[:, None], labels).model
    assert model.weights == [fit.slope] and list(model.classes) == fit.classes
    for bad in [[no, yes, "maybe"] * 2, [no, yes, None] * 2]:
        with pytest.raises(kbt.BadArgument, match="label"):
            fit.evaluate(scores, bad)


def test_probabilities_are_not_calibrated_as_logits():
    p, labels = np.array([0.1, 0.8, 0.6, 0.4, 0.3, 0.9]), [0, 1] * 3
    with pytest.raises(kbt.BadArgument, match=r"give ln\(p / \(1 - p\)\)"):
        kbt.two_token.calibrate_log_odds(p, labels)
    rows = np.stack([1 - p, p], 1)
    with pytest.raises(kbt.BadArgument, match="give their logs"):
        kbt.two_token.calibrate_temperature(rows, labels)
    fit = kbt.two_token.calibrate_temperature(np.log(rows), ["no", "yes"] * 3)
    assert fit.temperature == kbt.two_token.calibrate_temperature(np.log(rows), labels).temperature


def test_a_calibration_is_not_applied_to_probabilities():
    p, labels = np.array([0.1, 0.8, 0.6, 0.4, 0.3, 0.9] * 2), [0, 1] * 6
    rows = np.stack([1 - p, p], 1)
    platt = kbt.two_token.calibrate_log_odds(np.log(p / (1 - p)), labels)
    fit = kbt.two_token.calibrate_temperature(np.log(rows), labels)
    for calibration, given in [(platt, p), (fit, rows), (fit, p / p.sum())]:
        with pytest.raises(kbt.BadArgument, match="look like probabilities"):
            calibration.apply(given)
    # A true score or pair of logits often lies there.
    assert platt.apply([0.5]).log_odds[0] == pytest.approx(platt.slope / 2 + platt.bias)
    assert fit.apply([0.5, 0.5]).tolist() == [0.5, 0.5]


def test_a_frame_may_have_dummies_and_nullable_columns():
    frame = pd.DataFrame({"age": [20, 30, 40, 50, 60, 70.5], "town": [*"ababab"]})
    frame, labels = pd.get_dummies(frame, drop_first=True), pd.Series([0, 1, 1, 0, 0, 1])
    weights = kbt.two_token.fit_logistic(frame.astype(float), labels).model.weights
    for table, classes in [(frame, labels), (frame.convert_dtypes(), labels.convert_dtypes())]:
        model = kbt.two_token.fit_logistic(table, classes).model
        assert list(model.weights) == list(weights) and len(model.predict(table).log_odds) == 6
    gap = frame.convert_dtypes()
    gap.iloc[2, 0] = pd.NA
    with pytest.raises(kbt.BadArgument, match="row 2, feature 0 is nan"):
        kbt.two_token.fit_logistic(gap, labels)
