"""How a passage is remembered. Offsets are half-open and count UTF-16 units."""

from attrs import frozen


@frozen
class Span:
    """What the user selected, in the Markdown source. This is what the model is shown."""

    exact: str
    start: int
    end: int


@frozen
class Quote:
    """The same passage in rendered text, with up to 32 units of context on each side."""

    exact: str
    prefix: str
    suffix: str
    start: int
    end: int


@frozen
class CodeLines:
    """Lines of one code block, counted from 1."""

    language: str | None
    start_line: int
    end_line: int


@frozen
class TableCells:
    """Cells of one table, counted from 0. The header is row 0."""

    start_row: int
    start_column: int
    end_row: int
    end_column: int


Structure = CodeLines | TableCells


@frozen
class Anchor:
    """A passage in both coordinates. A note made in DSH's browser has no span."""

    quote: Quote
    span: Span | None = None
    structure: Structure | None = None

    @property
    def exact(self) -> str:
        return self.span.exact if self.span else self.quote.exact
