import math

import numpy as np
import pytest

from gsa_widgets import InputError
from gsa_widgets.ui.formula import formula

INPUTS = dict.fromkeys("abc", (0, 1))
ROWS = np.random.default_rng(0).random((3, 3))
A, B, C = ROWS.T
TIMES = np.array([1.0, 2, 3])


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (
            "z = np.sin(np.pi * a)\nwhere(b > 0.5, z, -abs(c))",
            np.where(B > 0.5, np.sin(np.pi * A), -C),
        ),
        ("z = a * b\n-z", -A * B),
        ("(10 * a\n+ 2 * b)", 10 * A + 2 * B),
        ("terms = [a]\nterms.append(b)\nsum(terms)", A + B),
        ("a, 2", np.column_stack([A, [2, 2, 2]])),
        ("a + np.max([b, c])", A + np.maximum(B, C)),
        ("np.mean([b, c]) + b.max()", (B + C) / 2 + B),
        ("max(a, b) if c > 0.5 else math.sin(a)", np.where(C > 0.5, np.maximum(A, B), np.sin(A))),
        ("a * times", A[:, None] * TIMES),
        ("total(a, b)", A + B),
        ("{'u': a, 'v': b}", ROWS[:, :2]),
    ],
)
def test_formula_has_row_semantics(source, expected):
    namespace = {"math": math, "times": TIMES, "total": lambda *terms: np.sum(terms)}
    result = formula(source, INPUTS, namespace)(ROWS)
    np.testing.assert_allclose(np.squeeze(np.asarray(result)), expected)


def test_random_noise_is_drawn_per_row():
    model = formula("0 * a + rng.normal()", INPUTS, {"rng": np.random.default_rng(0)})
    assert len(set(model(ROWS))) == 3


@pytest.mark.parametrize(
    "source", ["10*a\n+ 2*b", "a\nb", "sin(a)\nb", "max(a, c)\n- b", "z = 10*a\n+ 2*b"]
)
def test_line_without_effect_is_refused(source):
    with pytest.raises(InputError, match=r"Line 1 of the model, .* has no effect"):
        formula(source, INPUTS)
