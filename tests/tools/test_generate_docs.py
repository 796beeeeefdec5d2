import json

import jsonschema
import numpy as np
import pytest

import logtriage
from tests import support_desk as desk
from tools.generate_docs import DOCS, MODELS, pages


def validate(name, document):
    jsonschema.validate(json.loads(document), json.loads((DOCS / f"{name}.schema.json").read_text()))


def test_the_committed_pages_are_current():
    stale = [name for name, text in pages().items() if (DOCS / name).read_text(encoding="utf-8") != text]
    assert not stale, "run python tools/generate_docs.py"


def test_real_output_follows_the_published_schemas(tmp_path):
    not_finite = desk.logged("E", "Difference at 0: nan, expected inf", "buffer_comparator.cc:157")
    odd = desk.logged("W", "strange") + desk.traceback("OddError: no idea") + not_finite
    logs = desk.write(tmp_path, good=desk.HEALTHY, bug=desk.dropped_bias(), odd=odd)
    for log in [*logs, *(DOCS.parent / "fixtures").glob("*.log")]:
        validate("report", logtriage.triage(log).render("json"))
    validate("scan", desk.run("scan", tmp_path, "missing", "--format", "json").stdout)
    validate("diff", desk.run("diff", *logs[1:], "--format", "json").stdout)
    validate("compare", logtriage.compare(np.linspace(-1, 1, 50), np.linspace(-1, 1, 50).clip(0)).render("json"))


@pytest.mark.parametrize("name", MODELS)
def test_a_schema_refuses_a_wrong_document(name):
    with pytest.raises(jsonschema.ValidationError):
        validate(name, '{"schema_version": 2, "logs": []}')
