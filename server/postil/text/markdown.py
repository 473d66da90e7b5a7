"""Questions about Markdown source."""

import re

import pyromark

from postil.text.positions import clean, utf8_offsets

_BACKTICKS = re.compile(r"`+")


def code_ranges(source: str) -> tuple[tuple[int, int], ...]:
    """Code spans, fenced blocks and indented blocks, with their delimiters, in order."""
    found = [
        (at["start"], at["end"])
        for event, at in pyromark.events_with_range(clean(source))
        if isinstance(event, dict) and ("Code" in event or event.get("End") == "CodeBlock")
    ]
    offsets = utf8_offsets(source, (byte for pair in found for byte in pair))
    return tuple((offsets[start], offsets[end]) for start, end in found)


def fenced(text: str, info: str = "") -> str:
    """A code block that `text` cannot close. One line end is always added after `text`."""
    fence = "`" * max(3, max(map(len, _BACKTICKS.findall(text)), default=0) + 1)
    return f"{fence}{' '.join(info.replace('`', '').split())}\n{text}\n{fence}"
