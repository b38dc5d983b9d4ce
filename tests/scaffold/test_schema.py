"""The JSON Schema, as an independent validator reads it."""

import json
import tomllib

import pytest
from jsonschema import Draft202012Validator

from auditkit.catalog import Catalog
from auditkit.scaffold.schema import protocol_schema
from auditkit.scaffold.study import designs


@pytest.fixture(scope="module")
def validator():
    return Draft202012Validator(protocol_schema(Catalog()))


def test_the_command_prints_a_schema_that_accepts_the_designs(call):
    schema = json.loads(call("auditkit schema"))
    Draft202012Validator.check_schema(schema)
    for text in designs().values():
        Draft202012Validator(schema).validate(tomllib.loads(text))


@pytest.mark.parametrize("name", ["transfer", "fusion", "own-tables"])
def test_it_accepts_outside_protocols(name, validator, shared):
    validator.validate(tomllib.loads((shared / f"protocols/{name}.toml").read_text()))


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("seed =", "sede = 1\nseed ="),
        ("primary_metric", "metric"),
        ("holdout =", "hold_out ="),
        ("holdout = 0.2", "holdout = 2"),
        ('source = "gdc"', 'source = "gdc"\ndataset = "CTD2"'),
        ('source = "gdc"', 'source = "unheard-of"'),
        ("l1_ratio", "l1ratio"),
        ("top = 300", 'top = "many"'),
        ("\nfolds", "\nfold"),
        ("[model]", "[analyses]\npower = { atenuation = 0.5 }\n[model]"),
        ("[model]", "[analyses]\npowder = true\n[model]"),
    ],
)
def test_it_rejects_an_unknown_key_or_a_bad_value(right, wrong, validator):
    assert not validator.is_valid(tomllib.loads(designs()["transfer"].replace(right, wrong)))
