"""Markdown source as a browser shows it, with the way from each to the other.

The rendered text is what the page's text nodes hold: no syntax, no link targets, no images, raw
HTML as literal text. Browsers differ in what they put between blocks; here it is one newline.
"""

import re
from collections.abc import Iterator
from functools import cached_property, lru_cache
from typing import Any

import pyromark
from attrs import frozen

from postil.text.positions import clean, utf8_offsets
from postil.text.projection import Projection, Range

_PARSER = pyromark.Markdown(
    options=pyromark.Options.ENABLE_TABLES
    | pyromark.Options.ENABLE_STRIKETHROUGH
    | pyromark.Options.ENABLE_TASKLISTS
)
_INLINE = frozenset({"Emphasis", "Strong", "Strikethrough", "Link", "Image", "Code"})
_ROWS = frozenset({"TableHead", "TableRow"})
_LONE_CR = re.compile(r"\r(?!\n)")

#: The kind of element that stands for the text of a tight list item, which has no paragraph.
ITEM_TEXT = "ItemText"


@frozen
class Element:
    """`kind` is the parser's name for it. `info` is set on a fenced code block, and `cell`
    (the table's offset, the row and the column) on a table cell."""

    kind: str
    source: Range
    rendered: Range
    info: str | None = None
    cell: tuple[int, int, int] | None = None


class Rendering:
    """`elements` are in the order in which they end, so children come before their parent."""

    def __init__(self, source: str) -> None:
        walk = _Walk(source)
        self.projection = Projection(walk.pieces)
        self.text = self.projection.text
        self.elements = tuple(walk.elements)
        #: The rendered offset of each newline that only separates two blocks.
        self.separators = tuple(walk.separators)
        self.code_blocks = tuple(each for each in self.elements if each.kind == "CodeBlock")
        self.cells = tuple(each for each in self.elements if each.cell)

    def to_source(self, start: int, end: int) -> Range:
        """The source of some rendered text: `**a** b` for `a b`, rather than `a** b`."""
        low, high = self.projection.to_origin(start, end)
        for element in self._inline_by_edge.get(start, ()):
            if start == element.rendered[0] and element.source[1] <= high:
                low = min(low, element.source[0])
        for element in self._inline_by_edge.get(end, ()):
            if end == element.rendered[1] and element.source[0] >= low:
                high = max(high, element.source[1])
        return low, high

    @cached_property
    def _inline_by_edge(self) -> dict[int, list[Element]]:
        by_edge: dict[int, list[Element]] = {}
        for element in self.elements:
            if element.kind in _INLINE and element.rendered[0] < element.rendered[1]:
                for edge in element.rendered:
                    by_edge.setdefault(edge, []).append(element)
        return by_edge


@lru_cache(maxsize=32)
def render(source: str) -> Rendering:
    return Rendering(source)


class _Walk:
    """One pass over the parser's events."""

    def __init__(self, source: str) -> None:
        self.pieces: list[tuple[str, int, int]] = []
        self.elements: list[Element] = []
        self.separators: list[int] = []
        # The parser does not take a lone CR for a line end everywhere, and editors do.
        self._source = _LONE_CR.sub("\n", clean(source))
        self._open: list[tuple[str, Any, int]] = []
        self._length = 0
        self._images = 0
        self._table = self._row = self._column = 0
        self._item_text: Element | None = None

        for name, value, start, end in _events(self._source):
            if name == "Start":
                self._enter(*_tag(value), start, end)
            elif name == "End":
                self._leave(start, end)
            else:
                self._leaf(name, value, start, end)

    def _enter(self, kind: str, detail: Any, start: int, end: int) -> None:
        if kind in _INLINE:
            self._extend_item_text(start, end)
        else:
            self._begin_block()
        if kind == "Image":
            self._images += 1
        elif kind == "Table":
            self._table, self._row = start, -1
        elif kind in _ROWS:
            self._row, self._column = self._row + 1, -1
        elif kind == "TableCell":
            self._column += 1
        self._open.append((kind, detail, self._length))

    def _leave(self, start: int, end: int) -> None:
        kind, detail, rendered_start = self._open.pop()
        if kind == "Image":
            self._images -= 1
        elif kind == "Item":
            self._end_item_text()
        info = detail["Fenced"] if kind == "CodeBlock" and detail != "Indented" else None
        cell = (self._table, self._row, self._column) if kind == "TableCell" else None
        self.elements.append(
            Element(kind, (start, end), (rendered_start, self._length), info, cell)
        )

    def _leaf(self, name: str, value: Any, start: int, end: int) -> None:
        if name == "Rule":
            self._begin_block()
        elif name != "TaskListMarker":
            self._extend_item_text(start, end)

        if name in ("SoftBreak", "HardBreak"):
            self._add("\n", start, end)
        elif name in ("Text", "Html"):
            self._add(value, start, end)
        elif name == "InlineHtml":
            self._add_aligned(value, start, end)
        elif name == "Code":
            rendered_start = self._length
            ticks = end - start - len(self._source[start:end].lstrip("`"))
            self._add_aligned(value, start + ticks, end - ticks)
            self.elements.append(Element(name, (start, end), (rendered_start, self._length)))

    def _begin_block(self) -> None:
        self._end_item_text()
        if self.pieces and not self.pieces[-1][0].endswith("\n"):
            self.separators.append(self._length)
            self._add("\n", self.pieces[-1][2], self.pieces[-1][2])

    def _extend_item_text(self, start: int, end: int) -> None:
        if not self._open or self._open[-1][0] != "Item":
            return
        if self._item_text is None:
            self._begin_block()
            escaped = self._source.endswith("\\", 0, start)
            start, rendered_start = start - escaped, self._length
        else:
            start, rendered_start = self._item_text.source[0], self._item_text.rendered[0]
        self._item_text = Element(ITEM_TEXT, (start, end), (rendered_start, rendered_start))

    def _end_item_text(self) -> None:
        if text := self._item_text:
            self.elements.append(Element(ITEM_TEXT, text.source, (text.rendered[0], self._length)))
            self._item_text = None

    def _add(self, text: str, start: int, end: int) -> None:
        if text and not self._images:
            self.pieces.append((text, start, end))
            self._length += len(text)

    def _add_aligned(self, text: str, start: int, end: int) -> None:
        """Adds text that the parser made from a range by dropping characters: a code span's
        padding, the `> ` of a continued line, the backslash before a pipe in a table."""
        if (at := self._source.find(text, start, end)) >= 0:
            self._add(text, at, at + len(text))
            return
        for character in text:
            if character.isspace():
                at = start if start < end and self._source[start].isspace() else -1
            else:
                at = self._source.find(character, start, end)
            at, start = (start, start) if at < 0 else (at, at + 1)
            self._add(character, at, start)


def _events(source: str) -> Iterator[tuple[str, Any, int, int]]:
    offsets = utf8_offsets(source)
    for event, at in _PARSER.events_with_range(source):
        yield *_tag(event), offsets[at["start"]], offsets[at["end"]]


def _tag(value: Any) -> tuple[str, Any]:
    """The parser gives a variant as its name alone or, if it has content, as `{name: content}`."""
    return (value, None) if isinstance(value, str) else next(iter(value.items()))
