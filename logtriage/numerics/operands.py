"""The values with which XLA's autotuner fills every buffer: a short table, repeated."""

import functools
from typing import Literal

import numpy as np

from logtriage.numerics.formats import FORMATS, Floats, round_to

PERIOD = 10069
_SEED = 5489

# "f16_bits": TF 2.7-2.12 and jaxlib up to 0.4.7 filled bf16 buffers with the f16 table's bits.
# "constant": TF 1.14 wrote 0.1 throughout.
Fill = Literal["standard", "f16_bits", "constant"]


@functools.cache
def _draws() -> Floats:
    """Raw 32-bit outputs of a default-seeded std::mt19937."""
    import random  # the same generator; numpy.random alone takes longer to import than a replay takes

    state = [_SEED]
    for index in range(1, 624):
        state.append((1812433253 * (state[-1] ^ (state[-1] >> 30)) + index) & 0xFFFFFFFF)
    generator = random.Random()
    generator.setstate((3, (*state, 624), None))
    return np.frombuffer(generator.randbytes(8 * PERIOD), "<u4").astype(np.float64)


@functools.cache
def table(dtype: str, fill: Fill = "standard") -> Floats:
    """Physical element k of a buffer that starts at `offset` holds table[(offset + k) % PERIOD]."""
    number_format = FORMATS[dtype]
    if fill == "constant":
        return round_to(np.full(PERIOD, 0.1), number_format)
    if dtype == "f64":
        return (_draws()[0::2] + _draws()[1::2] * 2.0**32) / 2.0**64
    uniform = _draws()[:PERIOD].astype(np.float32) / np.float32(2.0**32)
    halves = (uniform * np.float32(0.1)).astype(np.float16)
    if dtype == "f16":
        return halves.astype(np.float64)
    if dtype == "bf16" and fill == "f16_bits":
        return (halves.view(np.uint16).astype(np.uint32) << np.uint32(16)).view(np.float32).astype(np.float64)
    if not number_format.bits:
        return np.trunc(uniform.astype(np.float64) + 0.5)
    return round_to(uniform.astype(np.float64), number_format)
