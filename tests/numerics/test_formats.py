import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from logtriage.numerics.accumulation import running_sum, zero_mean_error
from logtriage.numerics.formats import FORMATS, round_to
from logtriage.numerics.integers import divisors, factors


@given(st.floats(-1e39, 1e39) | st.floats(-7e4, 7e4) | st.floats(-1e-5, 1e-5), st.sampled_from(["f16", "f32"]))
def test_rounding_agrees_with_numpy(value, name):
    with np.errstate(over="ignore"):
        expected = float({"f16": np.float16, "f32": np.float32}[name](value))
    assert round_to(np.array([value]), FORMATS[name])[0] == expected


@given(st.floats(width=32, allow_nan=False, allow_infinity=False))
def test_bfloat16_rounding_agrees_with_ml_dtypes(value):
    bfloat16 = pytest.importorskip("ml_dtypes").bfloat16
    assert round_to(np.array([value]), FORMATS["bf16"])[0] == float(np.float32(value).astype(bfloat16))


@pytest.mark.parametrize("name", ["f16", "bf16"])
def test_running_sum_rounds_every_step(name):
    addends = np.random.default_rng(0).uniform(0, 3, 9000)
    total = np.zeros(1)
    for addend in round_to(addends, FORMATS[name]):
        total = round_to(total + addend, FORMATS[name])
    assert running_sum(addends, FORMATS[name]) == total[0]


@pytest.mark.parametrize(("name", "additions"), [("f16", 1280), ("bf16", 1024), ("bf16", 50)])
def test_zero_mean_formula_agrees_with_a_simulation(name, additions):
    addends = np.random.default_rng(0).standard_normal((additions, 2000))
    total = np.zeros(2000)
    for row in addends:
        total = round_to(total + row, FORMATS[name])
    measured = np.std(total - addends.sum(axis=0)) / np.std(addends.sum(axis=0))
    assert zero_mean_error(additions, FORMATS[name]) == pytest.approx(measured, rel=0.15)


@given(st.integers(1, 10**9))
def test_factors_multiply_back(number):
    assert np.prod(factors(number), dtype=object) == number
    assert divisors(number, 50) == [divisor for divisor in range(1, 51) if number % divisor == 0]
