"""Faults planted in the reference for one run, to see whether one of them reproduces what a device gave."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from logtriage.live.check.subject import preserved, replaced, stored, unique
from logtriage.numerics.mechanisms import Mechanism

_ACTIVATION_LAYERS = {"ReLU": "relu", "LeakyReLU": "leaky_relu", "PReLU": "PReLU", "ELU": "elu", "Softmax": "softmax"}
_BIAS_FACTORS: dict[Mechanism, int] = {"bias_dropped": 0, "bias_doubled": 2}
_BIAS_NAME = re.compile(r"(?:.*[/_])?(?:bias|beta|b)(?:_?\d+)?(?::0)?")


class Simulation(NamedTuple):
    mechanism: Mechanism
    # Indices into the subject's layers.
    layers: tuple[int, ...]
    activation: str = ""


def _activation(layer: Any) -> str | None:
    if name := next(
        (_ACTIVATION_LAYERS[k.__name__] for k in type(layer).mro() if k.__name__ in _ACTIVATION_LAYERS), None
    ):
        return name
    name = getattr(vars(layer).get("activation"), "__name__", "linear")
    return None if name == "linear" else name


def biases(layer: Any) -> list[Any]:
    """The layer's own, or its recurrent cell's."""
    attributes = vars(getattr(layer, "cell", layer)).items()
    return unique(
        value
        for name, value in attributes
        if hasattr(type(value), "assign_add") and (_BIAS_NAME.fullmatch(name) or _BIAS_NAME.fullmatch(value.name))
    )


def _identity(inputs: Any, *_args: Any, **_kwargs: Any) -> Any:
    return inputs


@contextlib.contextmanager
def planted(simulation: Simulation, layers: Sequence[Any]) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for layer in (layers[index] for index in simulation.layers):
            if simulation.mechanism == "activation_skipped":
                stack.enter_context(replaced(layer, "activation" if "activation" in vars(layer) else "call", _identity))
                continue
            stack.enter_context(preserved(biases(layer)))
            for bias in biases(layer):
                values = np.asarray(stored(bias))
                bias.assign((values * _BIAS_FACTORS[simulation.mechanism]).astype(values.dtype))
        yield


def in_layer(layers: Sequence[Any], index: int) -> Iterator[Simulation]:
    if activation := _activation(layers[index]):
        yield Simulation("activation_skipped", (index,), activation)
    if any(np.any(np.asarray(stored(bias))) for bias in biases(layers[index])):
        yield from (Simulation(mechanism, (index,)) for mechanism in _BIAS_FACTORS)


def in_model(layers: Sequence[Any], order: Sequence[int]) -> list[Simulation]:
    """A faulty kernel hits every layer that uses it, but perhaps not the last, after which nothing is fused."""
    singles = [simulation for index in order for simulation in in_layer(layers, index)]
    kinds: dict[tuple[Mechanism, str, str], tuple[int, ...]] = {}
    for single in singles:
        for class_name in (type(layers[single.layers[0]]).__name__, ""):
            kind = single.mechanism, single.activation, class_name
            kinds[kind] = kinds.get(kind, ()) + single.layers
    groups = [
        Simulation(mechanism, indices, activation)
        for (mechanism, activation, _), alike in kinds.items()
        for indices in (alike, alike[:-1])
        if len(indices) > 1
    ]
    return list(dict.fromkeys([*groups, *singles]))
