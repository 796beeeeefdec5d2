"""Arithmetic on sizes. No NumPy, so that a shape error is judged without importing it."""

import functools
import math
import struct

_TRIAL_LIMIT = 100_000


@functools.lru_cache(maxsize=256)
def factors(number: int) -> tuple[int, ...]:
    """Prime factors in rising order. The last may be composite if it has none below the trial limit."""
    found = []
    trial = 2
    while trial * trial <= number and trial <= _TRIAL_LIMIT:
        if number % trial:
            trial += 1 if trial == 2 else 2
        else:
            found.append(trial)
            number //= trial
    return (*found, number) if number > 1 else tuple(found)


def largest_factor(number: int) -> int:
    return max(factors(number), default=1)


def divisors(number: int, most: int) -> list[int]:
    """The divisors up to `most`."""
    found = {1}
    for prime in factors(number):
        found |= {divisor * prime for divisor in found if divisor * prime <= most}
    return sorted(found)


def as_float32(number: int) -> float | None:
    """The float32 that has the same bits as this int32."""
    if not -(2**31) <= number < 2**32:
        return None
    return float(struct.unpack("<f", struct.pack("<I", number % 2**32))[0])


def square_side(number: int) -> int | None:
    side = math.isqrt(max(number, 0))
    return side if side and side * side == number else None
