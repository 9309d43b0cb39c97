"""Row conditions can only compare columns with constants."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sweep.config.data import DataSettings
from sweep.data.filters.conditions import TRUE, evaluate_condition
from sweep.data.filters.expressions import Comparison, parse_condition
from sweep.data.table import Table
from sweep.errors import InputError

FRAME = pd.DataFrame(
    {
        "age": [10, 20, 30, None],
        "d.mort": [0, 1, 0, 1],
        "ward no": [1, 2, 3, 3],
        "class": ["a and b", "B", None, "b"],
        "smoker": ["Y", "N", "Y", "N"],
        "seen": ["2019-12-31", "2020-01-01 08:00", "2021-05-05", None],
    }
)
TABLE = Table(FRAME, DataSettings(path="", outcome="d.mort"))


def select_rows(expression):
    return np.flatnonzero(
        evaluate_condition(parse_condition(expression, "data.rows"), TABLE, "data.rows") == TRUE
    ).tolist()


@pytest.mark.parametrize(
    ("expression", "rows"),
    [
        ("AGE >= 20", [1, 2]),
        ("10 < age <= 2e1", [1]),
        ("not age > 15", [0]),
        ("age != 10", [1, 2]),
        ("age > 25 or d.mort = 1", [1, 2, 3]),
        ("age > -1 & d.mort == 0 | `ward no` == 2", [0, 1, 2]),
        ("`ward no` not in [1, 2]", [2, 3]),
        ("class == 'b'", [1, 3]),
        ('class in ("a and b")', [0]),
        ("age is missing OR class is missing", [2, 3]),
        ("smoker == true and smoker == 'yes' and smoker == 1", [0, 2]),
        ("seen >= '2020-01-01'", [1, 2]),
    ],
)
def test_condition_selects_expected_rows(expression, rows):
    assert select_rows(expression) == rows


@pytest.mark.parametrize(
    "expression",
    ["", "age", "1 < 2", "age > d.mort", "age + 1 > 2", "len(age) > 1", "age[0] == 1", "(" * 999, "class == b"],
    ids=lambda expression: expression[:20],
)
def test_unsupported_syntax_is_rejected(expression):
    with pytest.raises(InputError, match="data.rows is not understood"):
        select_rows(expression)


@pytest.mark.parametrize(
    ("expression", "message"),
    [("agee > 1", "Did you mean 'age'"), ("class == 'c'", "does not hold"), ("class > 1", "needs numbers")],
)
def test_invalid_operand_is_named(expression, message):
    with pytest.raises(InputError, match=message):
        select_rows(expression)


VOCABULARY = ["age", "class", "seen", "`ward no`", "1", "'b'", "==", "<", "in", "is", "missing", "and", "not"]
TOKENS = st.sampled_from([*VOCABULARY, "age < 1", "age in [1]", "or", *"()[],.-"])


@settings(derandomize=True, deadline=None, max_examples=500, database=None)
@given(st.one_of(st.text(), st.lists(TOKENS, max_size=7).map(" ".join)))
def test_accepted_expression_contains_only_comparisons(expression):
    def assert_only_comparisons(condition):
        if isinstance(condition, Comparison):
            assert condition.column in expression
            assert all(isinstance(constant, int | float | str) for constant in condition.constants)
        else:
            for part in condition.parts:
                assert_only_comparisons(part)

    try:
        assert_only_comparisons(parse_condition(expression, "data.rows"))
        select_rows(expression)
    except InputError:
        pass
