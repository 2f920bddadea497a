"""`score()`, against scikit-learn, statsmodels and ppi-python."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from harness import SHARED
from sklearn.metrics import accuracy_score, cohen_kappa_score
from statsmodels.stats.inter_rater import cohens_kappa
from statsmodels.stats.proportion import proportion_confint

from jupyter_interactions import InputError, score

LABELS = SHARED / "data" / "politeness-labels.csv"


def coded(seed, classes=3, rows=900):
    draw = np.random.default_rng(seed)
    gold = draw.choice(classes, rows, p=draw.dirichlet([5] * classes))
    return gold, np.where(draw.random(rows) < draw.random(), gold, draw.choice(classes, rows))


@pytest.mark.parametrize("seed", range(5))
def test_agreement_is_that_of_the_references(seed):
    gold, answer = coded(seed, 2 + seed)
    found = score(pd.DataFrame({"mine": gold, "answer": answer}), "mine").agreement.iloc[0]
    assert [found.n, found.accuracy, found.kappa] == pytest.approx(
        [900, accuracy_score(gold, answer), cohen_kappa_score(gold, answer)]
    )
    kappa = cohens_kappa(pd.crosstab(gold, answer).values)
    wilson = proportion_confint((gold == answer).sum(), 900, method="wilson")
    assert [found.accuracy_low, found.accuracy_high, found.kappa_low, found.kappa_high] == pytest.approx(
        [*wilson, kappa.kappa_low, min(1, kappa.kappa_upp)]
    )


@pytest.mark.parametrize("seed", range(5))
def test_shares_are_those_of_ppi_python(seed):
    from ppi_py import ppi_mean_ci

    gold, answer = coded(seed)
    shares = score(
        pd.DataFrame({"mine": np.where(np.arange(900) < 150, gold, np.nan), "answer": answer}), "mine"
    ).shares
    assert sorted(shares.label) == [0, 1, 2]
    for share in shares.itertuples():
        truth, guess = (gold == share.label) * 1.0, (answer == share.label) * 1.0
        low, high = (bound[0] for bound in ppi_mean_ci(truth[:150], guess[:150], guess[150:], alpha=0.05))
        assert [share.model, share.low, share.estimate, share.high] == pytest.approx(
            [guess.mean(), low, (low + high) / 2, high]
        )


@pytest.mark.skipif(not LABELS.exists(), reason="../shared is absent")
def test_the_interval_holds_the_share_that_people_gave():
    table = pl.read_csv(LABELS).rename({"gpt4o": "answer"})
    assert score(table, "people").agreement["kappa"][0] == pytest.approx(0.392, abs=0.0005)
    people, draw = table["people"].to_numpy(), np.random.default_rng(0)
    label, intervals = people[0], []
    for _ in range(1000):
        is_labelled = np.isin(np.arange(len(table)), draw.choice(len(table), 300, replace=False))
        some = table.with_columns(mine=pl.when(pl.Series(is_labelled)).then(pl.col("people")))
        intervals.append(
            score(some, "mine").shares.filter(pl.col("label") == label).select("low", "high").row(0)
        )
    low, high = np.array(intervals).T
    truth = (people == label).mean()
    assert 0.93 <= ((low <= truth) & (truth <= high)).mean() <= 0.97 and (high - low).mean() <= 0.105


@pytest.mark.parametrize(
    "make", [pd.DataFrame, pl.DataFrame, pa.table, lambda data: pd.DataFrame(data).to_dict("records")]
)
def test_the_tables_are_of_the_inputs_library(make):
    table = make(
        {
            "mine": ["Polite", "polite ", " ", None, "RUDE."],
            "answer": ["polite", "rude", "rude", "polite", "rude"],
        }
    )
    found = score(table, gold="mine", answer="answer")
    assert {type(found.agreement), type(found.shares), type(found.disagreements)} == {type(table)}
    assert [len(found.agreement), len(found.shares), len(found.disagreements)] == [1, 2, 1]
    assert "66.7%" in repr(found) and len(score(table, "answer").disagreements) == 0


@pytest.mark.parametrize(
    "labels",
    [["TRUE", "false", ""], [1, 0, None], [1.0, 0.0, np.nan], ["1", "0.0", pd.NA], ["Yes", "n", "\xa0"]],
)
def test_ways_to_type_true_and_false(labels):
    found = score(pd.DataFrame({"mine": labels, "answer": [True, False, True]}), "mine").agreement.iloc[0]
    assert (found.n, found.accuracy, found.kappa) == (2, 1, 1) and found.kappa_low < 0.5


def test_a_label_that_fits_no_class_is_named():
    with pytest.raises(InputError, match="'maybe'"):
        score([{"mine": "maybe", "answer": True}], "mine")
    with pytest.warns(UserWarning, match="'yes'"):
        assert score([{"mine": "yes", "answer": n} for n in (1, 2, 3)], "mine").agreement[0]["accuracy"] == 0


def test_failed_rows_are_counted_and_do_not_bend_the_shares():
    rows = [
        {"mine": "a", "answer": "a", "error": None},
        {"mine": "b", "answer": None, "error": "Blocked"},
    ] * 50
    rows += [row | {"mine": None} for row in rows] + [{"mine": None, "answer": None, "error": None}] * 30
    with pytest.warns(UserWarning, match="'b'"):
        found = score(rows, "mine")
    assert [found.agreement[0][name] for name in ("n", "failed", "unanswered")] == [50, 100, 50]
    assert [(share["model"], share["estimate"]) for share in found.shares] == [(1, 0.5), (0, 0.5)]


def test_runs_are_compared_only_while_their_rows_line_up():
    table = pd.DataFrame(
        {"text": list("wxyz") * 2, "mine": "a", "run": [1] * 4 + [2] * 4, "answer": list("aabbbaba")}
    )
    assert list(score(table, "mine").agreement.between_runs) == [0.5, 0.5]
    with pytest.warns(UserWarning, match="same order"):
        assert score(table.sort_values("answer"), "mine").agreement.between_runs.isna().all()
