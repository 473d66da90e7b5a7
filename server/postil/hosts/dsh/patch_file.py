"""Adds and removes the bridge's row in `cordis.patch.yml`. Pure.

The file is the user's. YAML is parsed only to find the place; the text is cut and joined there, so
every other byte stays as it was. An edit that changes another row or a comment is refused.
"""

import re
import sys
from collections.abc import Iterator

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.tokens import ScalarToken

from postil.hosts.dsh.home import ROW_ID

# DSH resolves this from the patch file, so the home can be moved or shared between machines.
BRIDGE_PATH = "./postil/bridge/index.mjs"
ROW = f"insert: [{{id: {ROW_ID}, name: {BRIDGE_PATH}}}]"
_BOM = "\ufeff"
_COMMENT = re.compile(r"(?<!\S)#[^\r\n]*")
_INDENT_OR_TAB = re.compile(r"^[ \t]+(?=[^\s#])|(\t)", re.MULTILINE)


class UnusablePatchFile(ValueError):
    """The message completes a sentence that begins with the file's name."""


def has_row(text: str) -> bool:
    return any(_is_current(entry) for _, _, entry in _ours(_parse(text.removeprefix(_BOM))))


def is_disabled(text: str) -> bool:
    root = _parse(text.removeprefix(_BOM))
    rows = [entry for _, _, entry in _ours(root)] + (root.value if root else [])
    flags = [_scalar(row, "disabled") for row in rows if _scalar(row, "id") == ROW_ID]
    return next((flag == "true" for flag in reversed(flags) if flag), False)


def with_row(text: str) -> str:
    if text.startswith(_BOM):
        return _BOM + with_row(text[1:])
    if has_row(text):
        return text
    text = without_row(text)
    root = _parse(text)
    newline = _newline(text)
    if root and root.flow_style and (root.value or "#" in text[root.start_mark.index : _end(root)]):
        at = text.index("[", root.start_mark.index) + 1
        return _checked(text, f"{text[:at]}{{{ROW}}}, {text[at:]}")
    indent = ""
    if root and root.flow_style:
        before, after = text[: root.start_mark.index], text[root.end_mark.index :]
        before += newline if before.rpartition("\n")[2].strip() else ""
        return _checked(text, f"{before}- {ROW}{after}")
    at = _end_of_document(text)
    if root:
        indent = " " * root.start_mark.column
    before = text[:at] + (newline if text[:at] and not text[:at].endswith("\n") else "")
    return _checked(text, f"{before}{indent}- {ROW}{newline}{text[at:]}")


def without_row(text: str) -> str:
    if text.startswith(_BOM):
        return _BOM + without_row(text[1:])
    root = _parse(text)
    for row, inserted, entry in _ours(root):
        assert root
        alone = len(inserted.value) == 1
        cut = _cut(text, root, row) if alone else _cut(text, inserted, entry)
        return without_row(_checked(text, cut))
    return text


def _cut(text: str, items: SequenceNode, item: Node) -> str:
    """The comments inside the item stay, each on a line of its own."""
    start, end, newline = item.start_mark.index, _end(item), _newline(text)
    if items.flow_style:
        after = re.sub(r"\A\s*, ?", "", text[end:])
        before = re.sub(r", *\Z", "", text[:start]) if after == text[end:] else text[:start]
        indent = " " * item.start_mark.column
        kept = "".join(f" {each}{newline}{indent}" for each in _comments(text, start, end))
        return before + kept + after
    dash = _COMMENT.sub(lambda match: " " * len(match[0]), text[:start]).rindex("-")
    line_start, line_end = text.rfind("\n", 0, dash) + 1, text.find("\n", end) + 1 or len(text)
    indent = " " * (dash - line_start)
    # DSH does not start if the file holds no list.
    if len(items.value) == 1:
        kept = "".join(f"{each}{newline}{indent}" for each in _comments(text, dash, end))
        return f"{text[:dash]}{kept}[]{text[end:]}"
    kept = "".join(f"{indent}{each}{newline}" for each in _comments(text, dash, line_end))
    return text[:line_start] + kept + text[line_end:]


def _comments(text: str, start: int = 0, end: int = sys.maxsize) -> list[str]:
    """A `#` inside a scalar begins none."""
    bare = list(text)
    for token in YAML(typ="safe", pure=True).scan(_spaced(text)):
        if isinstance(token, ScalarToken):
            span = slice(token.start_mark.index, token.end_mark.index)
            bare[span] = text[span].replace("#", "_")
    return _COMMENT.findall("".join(bare), start, end)


def _newline(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\n"


def _end(node: Node) -> int:
    """A block's own end mark lies beyond the comments that follow it."""
    if isinstance(node, ScalarNode) or node.flow_style:  # type: ignore[attr-defined]
        return int(node.end_mark.index)
    return _end(node.value[-1][1] if isinstance(node, MappingNode) else node.value[-1])


def _end_of_document(text: str) -> int:
    marker = re.search(r"^\.\.\.(?=\s|\Z)", text, re.MULTILINE)
    return marker.start() if marker else len(text)


def _parse(text: str) -> SequenceNode | None:
    """Nodes and not values, since rows may carry `!!js` expressions."""
    try:
        root = YAML(typ="safe", pure=True).compose(_spaced(text))
    except (YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f" at line {mark.line + 1}" if mark else ""
        raise UnusablePatchFile(f"is not valid YAML{where}") from error
    if root is None or (isinstance(root, ScalarNode) and not root.value):
        return None
    if not isinstance(root, SequenceNode):
        raise UnusablePatchFile("must hold a list of rows")
    return root


def _spaced(text: str) -> str:
    """YAML allows a tab wherever it is not indentation, and this parser does not."""
    return _INDENT_OR_TAB.sub(lambda match: " " if match[1] else match[0], text)


def _ours(root: SequenceNode | None) -> Iterator[tuple[Node, SequenceNode, Node]]:
    """Each row that inserts the bridge, with its list of plugins and the bridge's entry there."""
    for row in root.value if root else ():
        inserted = _field(row, "insert")
        if isinstance(inserted, SequenceNode):
            yield from ((row, inserted, e) for e in inserted.value if _scalar(e, "id") == ROW_ID)


def _is_current(entry: Node) -> bool:
    return _scalar(entry, "name") == BRIDGE_PATH


def _field(node: Node, key: str) -> Node | None:
    pairs = node.value if isinstance(node, MappingNode) else ()
    return next((value for name, value in pairs if name.value == key), None)


def _scalar(node: Node, key: str) -> str | None:
    value = _field(node, key)
    return str(value.value) if isinstance(value, ScalarNode) else None


def _checked(old: str, new: str) -> str:
    try:
        same_rows = _users_rows(_parse(old)) == _users_rows(_parse(new))
        if same_rows and _comments(old) == _comments(new):
            return new
    except (UnusablePatchFile, RecursionError):
        pass
    raise UnusablePatchFile("is laid out in a way that Postil cannot edit safely")


def _users_rows(root: SequenceNode | None) -> object:
    ours = {id(row if len(inserted.value) == 1 else entry) for row, inserted, entry in _ours(root)}

    def meaning(node: Node) -> object:
        if isinstance(node, MappingNode):
            return [(meaning(key), meaning(value)) for key, value in node.value]
        if isinstance(node, SequenceNode):
            return [meaning(item) for item in node.value if id(item) not in ours]
        return str(node.tag), node.value

    return meaning(root) if root else []
