"""The syntax of ``constraint=``, and its errors."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from gsa_widgets import InputError, Levels, Study

BOUNDS = dict.fromkeys("abc", (0, 1))
INPUTS = {
    "a": (0, 1),
    "lambda": (0, 1),
    "flow rate (m³/s)": stats.gamma(2),
    "pipe.µ": (0, 1),
    "max": (0, 1),
    "count": Levels([1, 2, 3]),
    "soil": Levels(["a", "clay", "sand"]),
    "lined": Levels([False, True]),
}


@pytest.mark.parametrize(
    ("constraint", "predicate"),
    [
        ("0.2 < a <= lambda", lambda x: (x.a > 0.2) & (x.a <= x["lambda"])),
        ("`flow rate (m³/s)` * pipe.µ < 1e0", lambda x: x.iloc[:, 2] * x.iloc[:, 3] < 1),
        ("max(a, max, 0.1) < sin(pi / 6)", lambda x: np.maximum(x.a, x["max"]) < 0.5),
        ("soil != 'a' or not(-a**2 < -0.25)", lambda x: (x.soil != "a") | (x.a <= 0.5)),
        ("soil not in ('a', 'sand') and lined", lambda x: (x.soil == "clay") & x.lined),
        (lambda soil, a: (soil == "clay") | (a < 0.5), lambda x: (x.soil == "clay") | (x.a < 0.5)),
        ("count + (a > 0.5) == 3", lambda x: x["count"] + (x.a > 0.5) == 3),
        ("count in [1, 3]\n and sqrt(a - 0.5) > 0", lambda x: (x["count"] != 2) & (x.a > 0.5)),
    ],
)
def test_constraint_selects_same_region_as_pandas(tmp_path, constraint, predicate):
    def draw_rows(constraint):
        path = Study(X=INPUTS, constraint=constraint).export(tmp_path / "x.csv", "pearson", 4000)
        return pd.read_csv(path, index_col="run_id").iloc[:4000]

    rows, unconstrained = draw_rows(constraint), draw_rows(None)
    # The first attempt at each row is the unconstrained draw.
    is_unchanged = (rows.to_numpy() == unconstrained.to_numpy()).all(axis=1)
    assert predicate(rows).all()
    assert is_unchanged.tolist() == predicate(unconstrained).tolist()


def test_text_compares_dates_and_excludes_missing_values():
    rng = np.random.default_rng(0)
    dates = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 366, (2, 200))[0], "D")
    X = pd.DataFrame({"start": dates, "end": dates[::-1], "dose": rng.random(200)})
    X.loc[:40, "dose"] = np.nan

    def model(rows):
        assert ((rows.start > "2020-03-01") & (rows.start < rows.end) & rows.dose.notna()).all()
        return rows.dose

    study = Study(model, X, constraint="'2020-03-01' < start < end and dose >= 0")
    assert study.run("sobol", 256).ST.to_series().idxmax() == "dose"
    with pytest.raises(InputError, match="uses 'end' as a number"):
        Study(model, X, constraint="end - start > 30")


@pytest.mark.parametrize("dtype", ["string", "category", object])
@pytest.mark.parametrize(("symbol", "expected"), [("==", {"x"}), ("!=", {"y", "missing"})])
def test_missing_text_compares_as_nan_does(tmp_path, dtype, symbol, expected):
    X = pd.DataFrame({"site": pd.Series(["x", "y", None] * 20, dtype=dtype)})
    path = Study(X=X, constraint=f"site {symbol} 'x'").export(tmp_path / "x.csv", "pearson", 64)
    assert set(pd.read_csv(path).site.fillna("missing")) == expected
    with pytest.raises(InputError, match="names 'z', which 'site' never holds"):
        Study(X=X, constraint=f"site {symbol} 'z'")


@pytest.mark.parametrize(
    ("constraint", "message"),
    [
        ("a + b < 0", "None of 131,072 random rows satisfy the constraint 'a \\+ b < 0'"),
        ("a + b < 0.02", r"\d+ of 131,072 random rows satisfy .* at least 0.1% must"),
        ("a + bb < 1", "Unknown input 'bb'. Did you mean 'b'"),
        ("a + b == 1", "equality on the continuous input 'a'"),
        (lambda x: x[:, 0] + x[:, 1] == 1, "For an equality, remove one input"),
        ("a + b", "needs a condition where it has a number"),
        ("a < 0.5 and b", "needs a condition where it has a number"),
        (lambda x: x[:, 0] - 1, "must return one boolean for each row.* float64"),
        (lambda x: x[0] < 0.5, r"must return one boolean for each row.* shape \(3,\)"),
        (lambda x: x.a < 0.5, "raised AttributeError"),
        ("a + b = 1", "not a valid expression"),
        ("", "unsupported operation"),
        ("1 < 2", "names no input"),
        ("a ^ 2 < 1", "unsupported operation"),
        ("(a < 0.5) & (b < 0.5)", "unsupported operation.* and, or, not"),
        ("min(a) < 1", "two or more arguments"),
        ("a(1) < 1", "unsupported operation"),
        ("a < 'x'", "numeric input 'a' with text"),
        ("(a).real < 1", "unsupported operation"),
        ("a is b", "unknown name"),
        ("a < 9 ** 9 ** 9 ** 9 and a < 0", "None of"),
        ("-" * 5000 + "a < 1", "not a valid expression"),
        (["a < 1"], "constraint must be text"),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "",
)
def test_invalid_constraint_raises(constraint, message):
    with pytest.raises(InputError, match=message):
        Study(X=BOUNDS, constraint=constraint)


@pytest.mark.parametrize(
    ("text", "message"),
    [("soil == 'caly'", "Did you mean 'clay'"), ("soil * 2 > 1", "uses 'soil' as a number")],
)
def test_invalid_use_of_levels_raises(text, message):
    with pytest.raises(InputError, match=message):
        Study(X=INPUTS, constraint=text)


def test_text_calls_no_other_function(tmp_path):
    with pytest.raises(InputError, match="unsupported operation"):
        Study(X=BOUNDS, constraint=f"a < 1 and open({str(tmp_path / 'file')!r}, 'w')")
    assert not any(tmp_path.iterdir())


def test_set_input_keeps_constraint_and_rejects_empty_region():
    study = Study(lambda x: x[:, 0] + x[:, 1], BOUNDS, constraint="a + b < 1")
    with pytest.raises(InputError, match="None of"):
        study.set_input("a", (1, 2))
    study.set_input("a", (0.5, 2))
    # The region is the triangle with the corners (0.5, 0), (1, 0) and (0.5, 0.5).
    assert study.estimate_uncertainty(4096)["mean"] == pytest.approx(5 / 6, abs=0.01)


def test_data_alone_rejects_constraint():
    X = pd.DataFrame(np.random.default_rng(0).random((50, 3)), columns=list("aby"))
    with pytest.raises(InputError, match="With data alone, filter X"):
        Study(None, X, "y", constraint="a + b < 1")
