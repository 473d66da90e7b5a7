from collections.abc import Sequence
from enum import StrEnum
from typing import Any, Literal

import attrs
import pytest
from lsprotocol import types as lsp

from postil.rpc.converter import converter, structure
from postil.rpc.router import InvalidParams


class Colour(StrEnum):
    RED = "red"


@attrs.frozen
class Inner:
    message_id: str


@attrs.frozen
class Other:
    note_id: str


@attrs.frozen
class Sample:
    from_: str | None = None
    count: int = 0
    flag: bool = False
    ratio: float | None = None
    ids: tuple[str, ...] = ()
    inners: list[Inner] | None = None
    numbers: Sequence[int] | None = None
    either: Inner | Other | None = None
    colour: Colour | None = None
    version: Literal[1] | None = None
    extra: dict[str, Any] | None = None
    anything: Any = None
    range: lsp.Range | None = None


def test_values_make_the_round_trip():
    given = {
        "from": "m1",
        "count": 3,
        "flag": True,
        "ratio": 2,
        "ids": ["a"],
        "inners": [{"messageId": "m2"}],
        "either": {"noteId": "n"},
        "colour": "red",
        "version": 1,
        "extra": {"snake_case": None, "list": [1, "2"]},
        "anything": {"a_b": [None]},
        "range": {"start": {"line": 0, "character": 1}, "end": {"line": 2, "character": 3}},
    }
    sample = structure(given | {"unknown": 1, "numbers": None}, Sample)
    assert (sample.from_, sample.ids, sample.either) == ("m1", ("a",), Other("n"))
    assert sample.colour is Colour.RED
    written = converter.unstructure(sample)
    assert written | {"ids": list(written["ids"])} == given


def test_null_stands_for_the_default():
    assert structure({"count": None, "flag": None, "ids": None}, Sample) == Sample()


def test_only_none_is_left_out():
    written = converter.unstructure(Sample(inners=[]))
    assert set(written) == {"count", "flag", "ids", "inners"}


def test_lsp_keeps_the_nulls_that_it_needs():
    options = lsp.TextDocumentRegistrationOptions(document_selector=None)
    assert converter.unstructure(options) == {"documentSelector": None}


def test_lone_surrogates_are_replaced():
    assert structure({"from": "😀\udcb2"}, Sample).from_ == "😀\ufffd"


@pytest.mark.parametrize(
    ("given", "complaint"),
    [
        ("text", "params must be an object, not a string."),
        ({"from": 1}, "params.from must be a string or null, not an integer."),
        ({"ids": [None]}, "params.ids[0] must be a string, not null."),
        ({"count": "7"}, "params.count must be an integer, not a string."),
        ({"count": 1.9}, "params.count must be an integer, not a number."),
        ({"count": True}, "params.count must be an integer, not a boolean."),
        ({"count": 2**64}, "params.count must be smaller than 2^53."),
        ({"flag": 1}, "params.flag must be true or false, not an integer."),
        ({"ids": "abc"}, "params.ids must be an array, not a string."),
        ({"numbers": {}}, "params.numbers must be an array, not an object."),
        ({"ids": ["a", [1]]}, "params.ids[1] must be a string, not an array."),
        ({"inners": [{}]}, "params.inners[0].messageId is required."),
        ({"inners": ["messageId"]}, "params.inners[0] must be an object, not a string."),
        ({"colour": "blue"}, "params.colour must be one of 'red'."),
        ({"version": True}, "params.version must be one of 1."),
        ({"extra": [["a", 1]]}, "params.extra must be an object, not an array."),
        ({"range": {"start": {"line": -1, "character": 0}}}, "params.range.start is not valid: "),
    ],
)
def test_a_mismatch_names_the_field(given, complaint):
    with pytest.raises(InvalidParams) as refused:
        structure(given, Sample)
    assert refused.value.message.startswith(complaint)
