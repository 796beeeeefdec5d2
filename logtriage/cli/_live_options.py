"""Choices of the commands that compute rather than read a log."""

from enum import Enum


class Framework(str, Enum):
    tensorflow = "tensorflow"
    jax = "jax"


class Dtype(str, Enum):
    float64 = "float64"
    float32 = "float32"
    float16 = "float16"
    bfloat16 = "bfloat16"
