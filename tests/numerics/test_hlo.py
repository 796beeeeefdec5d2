import contextlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from logtriage.numerics.geometry import convolution_from, geometries
from logtriage.numerics.hlo import NotReplayableError, format_op, parse_algorithms, parse_op
from tests.planting import random_op

HEAD = (
    "%cudnn-conv.3 = (f32[1,4,6,6]{3,2,1,0}, u8[0]{0}) custom-call(f32[1,2,8,8]{3,2,1,0} %a.1, f32[4,2,3,3]{3,2,1,0} %b, "
    'f32[4]{0} %c), window={size=3x3}, dim_labels=bf01_oi01->bf01, custom_call_target="__cudnn$convBiasActivationForward"'
)
seeds = st.integers(0, 10**6).map(np.random.default_rng)


@given(seeds, st.integers(20, 200))
def test_a_printed_op_parses_back_however_it_is_wrapped(rng, width):
    op = random_op(rng)
    text = format_op(op)
    assert convolution_from(" ".join(text[start : start + width] for start in range(0, len(text), width))) == op


@pytest.mark.parametrize(
    "config",
    [
        r'"{\"algorithm\":\"1\",\"convResultScale\":0.5,\"activationMode\":\"2\",\"sideInputScale\":0}"',
        r'"{\"conv_result_scale\":0.5,\"activation_mode\":\"2\",\"side_input_scale\":0}"',
        '{"conv_result_scale":0.5,"activation_mode":"kRelu","side_input_scale":0,"leakyrelu_alpha":0}',
        '{"operation_queue_id":"0","cudnn_conv_backend_config":{"activation_mode":"kRelu","conv_result_scale":0.5}}',
    ],
)
def test_every_era_of_backend_config(config):
    op = convolution_from(f"{HEAD}, backend_config={config}")
    assert (op.activation, op.result_scale) == ("relu", 0.5)


def test_metadata_is_not_read_as_settings():
    metadata = 'metadata={op_name="conv[window={size=9x9} batch_group_count=4 convBackwardInput]" source_line=3}'
    assert convolution_from(f"{HEAD}, {metadata}, backend_config={{}}") == convolution_from(
        f"{HEAD}, backend_config={{}}"
    )


@pytest.mark.parametrize("pair", [("eng20{k2=2,k4=1}", "eng0{}"), ("7", "1+TC"), ("1#TC", "0")])
def test_algorithm_names(pair):
    assert parse_algorithms(f"{HEAD} for {pair[0]} vs {pair[1]}") == pair


@pytest.mark.parametrize(
    ("old", "new", "obstacle"),
    [
        ("BiasActivationForward", "ForwardGraph", "graph"),
        ("bf01_oi01->bf01", "bf01?_oi01?->bf01?", "reordered_int8"),
        ("f32[1,2,8,8]", "f8e4m3fn[1,2,8,8]", "unsupported_type"),
        ("f32[1,2,8,8]", "f32[1,2,99999999999,8]", "too_large"),
        ("f32[1,2,8,8]{3,2,1,0}", "f32[1,2,8,8]{3,3,1,0}", "malformed"),
        ("size=3x3", "size=3x3 stride=0x0", "malformed"),
        ("f32[4]{0}", "f32[5]{0}", "malformed"),
    ],
)
def test_what_cannot_be_replayed_says_why(old, new, obstacle):
    with pytest.raises(NotReplayableError, match=obstacle):
        geometries(parse_op(HEAD.replace(old, new) + " for 1 vs 2"))


@given(
    seeds, st.lists(st.tuples(st.integers(0, 400), st.integers(0, 5), st.text("0123456789,x_-[]{}()=bfoi", max_size=3)))
)
def test_damaged_text_parses_or_is_refused(rng, edits):
    text = format_op(random_op(rng))
    for start, length, inserted in edits[:4]:
        text = text[:start] + inserted + text[start + length :]
    with contextlib.suppress(NotReplayableError):
        assert all(op.is_consistent() for op in geometries(parse_op(text)))
