"""JSON to attrs values and back, for lsprotocol's types and ours.

lsprotocol's own converter coerces: null becomes "None" and 1.9 becomes 1. This one refuses, and
says where. It also generates a class's code on first use, not that of every class it could hold,
which would add a fifth to the daemon's start.
"""

import functools
import math
import types
import typing
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from enum import Enum
from typing import Any, Literal, TypeVar

import attrs
import cattrs
from cattrs.cols import list_structure_factory, mapping_structure_factory
from cattrs.errors import AttributeValidationNote, IterableValidationNote
from cattrs.gen import make_dict_structure_fn, make_dict_unstructure_fn, override
from lsprotocol import converters
from lsprotocol.types import is_special_property

from postil.rpc.framing import well_formed
from postil.rpc.router import InvalidParams

T = TypeVar("T")
_Hook = Callable[[Any, Any], Any]

_MAX_INTEGER = 2**53 - 1
_JSON_NAMES: dict[type, str] = {
    str: "a string",
    int: "an integer",
    float: "a number",
    bool: "true or false",
    list: "an array",
    dict: "an object",
    types.NoneType: "null",
}
_ARRAYS: dict[object, Callable[[Any], Any]] = {
    list: list,
    Sequence: tuple,
    tuple: tuple,
    set: set,
    frozenset: frozenset,
    Set: frozenset,
}


class Mismatch(InvalidParams):
    """The value at `path` does not fit its type."""

    def __init__(self, path: tuple[str | int, ...], problem: str) -> None:
        steps = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)
        super().__init__(f"params{steps} {problem}.")
        self.path = path


class _Expected(ValueError):
    pass


def structure(params: object, cls: type[T]) -> T:
    """`converter.structure`, failing with a `Mismatch` that names the first field at fault."""
    try:
        return converter.structure(params, cls)
    except (cattrs.BaseValidationError, ValueError, TypeError, KeyError) as error:
        raise _explain(error) from None


def wire_name(attribute: str) -> str:
    first, *rest = attribute.removesuffix("_").split("_")
    return first + "".join(word.title() for word in rest)


def _explain(error: BaseException) -> Mismatch:
    path: list[str | int] = []
    while isinstance(error, cattrs.BaseValidationError):
        error = error.exceptions[0]
        for note in getattr(error, "__notes__", ()):
            if isinstance(note, AttributeValidationNote):
                path.append(wire_name(note.name))
            elif isinstance(note, IterableValidationNote):
                path.append(note.index)
    if isinstance(error, _Expected):
        return Mismatch(tuple(path), f"must be {error}")
    if isinstance(error, KeyError):
        return Mismatch(tuple(path), "is required")
    if isinstance(error, InvalidParams | ValueError):
        return Mismatch(tuple(path), f"is not valid: {str(error).rstrip('.')}")
    return Mismatch(tuple(path), "has the wrong shape")


def _wrong_type(value: object, *expected: type) -> _Expected:
    found = "a boolean" if isinstance(value, bool) else _JSON_NAMES.get(type(value), "that")
    return _Expected(f"{' or '.join(_JSON_NAMES[cls] for cls in expected)}, not {found}")


def _scalar(value: Any, *allowed: type) -> Any:
    found = type(value)
    if found not in allowed and not (found is int and float in allowed):
        raise _wrong_type(value, *allowed)
    if found is str:
        return well_formed(value)
    if (found is int and abs(value) > _MAX_INTEGER) or (found is float and math.isinf(value)):
        raise _Expected("smaller than 2^53")
    return value if found in allowed else float(value)


def _choice(value: object, choices: Iterable[Any]) -> Any:
    spellings = {getattr(choice, "value", choice): choice for choice in choices}
    for spelling, choice in spellings.items():
        if type(spelling) is type(value) and spelling == value:
            return choice
    raise _Expected(f"one of {', '.join(map(repr, spellings))}")


def _scalar_or_member(value: object, cls: type) -> Any:
    # cattrs picks hooks by base class, so an enum of strings arrives with the strings.
    return _choice(value, cls) if issubclass(cls, Enum) else _scalar(value, cls)


def _made_from(*origins: object) -> Callable[[Any], bool]:
    return lambda cls: typing.get_origin(cls) in origins


def _is_scalar_union(cls: Any) -> bool:
    return typing.get_origin(cls) in (typing.Union, types.UnionType) and all(
        member in (str, int, float, bool, types.NoneType) for member in cls.__args__
    )


def _members(value: object) -> dict[str, Any]:
    if isinstance(value, dict):
        return value
    # Lua has one empty table, and Neovim writes it as an array.
    if value == []:
        return {}
    raise _wrong_type(value, dict)


def _is_array(cls: Any) -> bool:
    origin = typing.get_origin(cls)
    return origin in _ARRAYS and (origin is not tuple or cls.__args__[-1] is ...)


def _array_hook(cls: Any) -> _Hook:
    as_list: Any = types.GenericAlias(list, cls.__args__[0])
    items = list_structure_factory(as_list, converter)
    collect = _ARRAYS[typing.get_origin(cls)]

    def hook(value: object, _: Any) -> Any:
        if not isinstance(value, list | tuple):
            raise _wrong_type(value, list)
        return collect(items(value, as_list))

    return hook


def _mapping_hook(cls: Any) -> _Hook:
    entries = mapping_structure_factory(cls, converter)
    return lambda value, _: entries(_members(value), cls)


def _renames(cls: type) -> dict[str, Any]:
    return {field.name: override(rename=wire_name(field.name)) for field in attrs.fields(cls)}


def _class_hook(cls: type) -> _Hook:
    renames = _renames(cls)
    # Many languages write an optional field that is not set as null.
    defaulted = {
        wire_name(field.name)
        for field in attrs.fields(cls)
        if field.default is not attrs.NOTHING and field.default is not None
    }

    @functools.cache
    def generated() -> _Hook:
        return make_dict_structure_fn(cls, converter, **renames)

    def hook(value: object, _: Any) -> Any:
        given = _members(value).items()
        return generated()({k: v for k, v in given if v is not None or k not in defaulted}, cls)

    # cattrs tells the classes of a union apart by these.
    hook.overrides = renames  # type: ignore[attr-defined]
    return hook


def _class_unstructure_hook(cls: type) -> Callable[[Any], dict[str, Any]]:
    @functools.cache
    def generated() -> Callable[[Any], dict[str, Any]]:
        return make_dict_unstructure_fn(cls, converter, **_renames(cls))

    # In a few of LSP's own fields, null and absent mean different things.
    nullable = {
        wire_name(field.name)
        for field in attrs.fields(cls)
        if cls.__module__ == "lsprotocol.types" and is_special_property(cls, field.name)
    }
    return lambda value: {
        name: member
        for name, member in generated()(value).items()
        if member is not None or name in nullable
    }


converter = converters.get_converter(cattrs.Converter(unstruct_collection_overrides={Set: list}))
for _base in (str, int, float, bool, Enum):
    converter.register_structure_hook(_base, _scalar_or_member)
converter.register_structure_hook_func(_is_scalar_union, lambda v, cls: _scalar(v, *cls.__args__))
converter.register_structure_hook_func(_made_from(Literal), lambda v, cls: _choice(v, cls.__args__))
converter.register_structure_hook_factory(_is_array, _array_hook)
converter.register_structure_hook_factory(_made_from(dict, Mapping), _mapping_hook)
converter.register_structure_hook_factory(attrs.has, _class_hook)
converter.register_unstructure_hook_factory(attrs.has, _class_unstructure_hook)
