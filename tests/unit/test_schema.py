from postil.rpc.schema import schema
from tests.harness.client import SCHEMA, validator


def test_the_checked_in_schema_is_that_of_the_wire_types():
    assert schema() == SCHEMA, "run: python -m postil.rpc.schema > docs/protocol.schema.json"


def test_the_schema_can_say_no():
    located = validator("postil/locate", "result")
    assert located.is_valid({"match": "orphaned"})
    assert not located.is_valid({})
    assert not located.is_valid({"match": "roughly"})
    assert not located.is_valid({"match": "exact", "uri": None})
