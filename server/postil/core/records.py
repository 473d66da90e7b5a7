"""Records as JSON values: the format of the store and of exports.

The field names of the record classes are that format. A new field needs a default; any other
change needs a migration in `store.schema` and a new `EXPORT_VERSION`.
"""

from typing import Any, TypeVar

from cattrs import Converter
from cattrs.strategies import configure_tagged_union

from postil.core.diffs import TurnDiff
from postil.core.ledger import KINDS, Kind, Record
from postil.core.sources import Source
from postil.text.positions import clean
from postil.text.selectors import Structure

T = TypeVar("T")
_TYPES = {kind: record_type for record_type, kind in KINDS.items()}


def _exactly(value: object, cls: type) -> object:
    """cattrs would make "None" of a null."""
    if type(value) is not cls:
        raise TypeError
    return clean(value) if isinstance(value, str) else value


converter = Converter(detailed_validation=False)
for _scalar in (str, int, bool):
    converter.register_structure_hook(_scalar, _exactly)
configure_tagged_union(Source, converter, tag_name="type")
configure_tagged_union(Structure, converter, tag_name="type")


def dump(record: Record | TurnDiff) -> dict[str, Any]:
    fields: dict[str, Any] = converter.unstructure(record)
    return fields


def load(kind: Kind, fields: object) -> Record:
    """Raises ValueError if `fields` is not such a record."""
    return _load(_TYPES[kind], kind, fields)


def load_diff(fields: object) -> TurnDiff:
    return _load(TurnDiff, "diff", fields)


def _load(record_type: type[T], kind: str, fields: object) -> T:
    try:
        return converter.structure(fields, record_type)
    except Exception as error:
        # cattrs lets through whatever the value at fault happens to raise.
        raise ValueError(f"not a valid {kind} record") from error
