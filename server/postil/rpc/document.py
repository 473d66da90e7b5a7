"""A session's transcript as one Markdown text, and the way between that text and its replies."""

from collections.abc import Iterable, Iterator
from functools import cached_property

from attrs import frozen

from postil.core.reading import Reading, Reply, excerpt, row
from postil.core.refusal import Reason, Refusal
from postil.core.transcript import Message
from postil.text.markdown import closing
from postil.text.positions import LineIndex
from postil.text.projection import Range


@frozen
class Block:
    """Where one prompt or reply is. `heading` is where the heading above it begins."""

    message: Message
    heading: int
    start: int
    end: int
    reply: Reply | None

    def to_source(self, start: int, end: int) -> Range:
        assert self.reply
        return self.reply.shown.to_origin(start - self.start, end - self.start)

    def from_source(self, start: int, end: int) -> Range:
        assert self.reply
        low, high = self.reply.shown.from_origin(start, end)
        return min(self.start + low, self.end), min(self.start + high, self.end)


class Document:
    def __init__(
        self, version: int, reading: Reading, agent: str, title: str, turns: list[int], older: bool
    ) -> None:
        self.version = version
        self.has_older = older
        self.blocks: dict[str, Block] = {}
        self._reading = reading
        self._agent = agent
        self._parts: list[str] = []
        self._length = 0
        self._write(f"# {agent}: {excerpt(title)}\n")
        if older:
            self._write("\n*Earlier turns are not shown.*\n")
        for number in turns:
            self._write_turn(reading.turn(number))
        self.text = "".join(self._parts)

    @cached_property
    def lines(self) -> LineIndex:
        return LineIndex(self.text)

    def _write(self, text: str) -> None:
        self._parts.append(text)
        self._length += len(text)

    def _write_turn(self, messages: Iterable[Message]) -> None:
        label, previous = None, None
        # A heading belongs to the first text under it, and so do the tool calls in between.
        heading: int | None = None
        for message in messages:
            own = label if message.role == "notice" else self._label(message)
            if own != label or message.role == "user" or message.edits:
                label, previous, heading = own, None, self._length + 1
                self._write(f"\n## {own}\n")
            if message.role == "tool":
                line = excerpt(message.text, 160).replace("`", "'")
                # Not a list, which would take a reply's indented first line for its own.
                self._write(f"› `{line}`\n" if previous == "tool" else f"\n› `{line}`\n")
            elif message.role == "notice":
                self._write(f"\n*{excerpt(message.text, 160).replace('*', '')}*\n")
            else:
                self._write_text(message, heading or self._length + 1)
                heading = None
            previous = message.role

    def _write_text(self, message: Message, heading: int) -> None:
        reply = self._reading.reply(message) if message.role == "assistant" else None
        text = self._reading.text(message).rstrip()
        self._write("\n")
        self.blocks[message.id] = Block(
            message, heading, self._length, self._length + len(text), reply
        )
        self._write(f"{text}{closing(text)}\n")
        if message.other_parts and not message.submission_id:
            self._write(f"\n*Attachments: {message.other_parts}*\n")

    def _label(self, message: Message) -> str:
        parts = ["You" if message.role == "user" else self._agent, f"turn {message.turn}"]
        if message.submission_id:
            parts.append("notes handed off" if message.handed_off else "notes")
        if message.edits:
            parts.append("edited by you")
        if not message.in_context:
            parts.append("out of context")
        return " · ".join(parts)

    def rows(self) -> Iterator[tuple[str, Range]]:
        """Where each batch lists each of its notes."""
        for block in self.blocks.values():
            batch, end = self._reading.batch(block.message), block.end
            # From the end, since the overall text comes first and could look like a row.
            for ordinal, note in reversed(list(enumerate(batch.notes if batch else (), 1))):
                text = row(note, ordinal).rstrip()
                if (start := self.text.rfind(text, block.start, end)) >= 0:
                    yield note.id, (start, start + len(text))
                    end = start

    def reply_at(self, start: int, end: int) -> tuple[Block, Range]:
        """The one reply that a selection or a cursor touches, and the part that lies in it."""
        touched = [
            block
            for block in self.blocks.values()
            if (block.start <= start <= block.end and start == end)
            or max(start, block.start) < min(end, block.end)
        ]
        if len(touched) != 1 or touched[0].reply is None:
            problem = "spans several messages" if len(touched) > 1 else "is outside any reply"
            raise Refusal(Reason.OUT_OF_RANGE, f"The selection {problem}. Select within one reply.")
        block = touched[0]
        return block, (max(start, block.start), min(end, block.end))
