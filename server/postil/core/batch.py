"""A batch: notes as they were frozen for one message."""

from typing import Literal

from attrs import frozen

from postil.core.sources import Source
from postil.text.selectors import Anchor

Locale = Literal["en", "zh"]
Mode = Literal["answer", "rewrite", "modify"]

# The creation time of what was rebuilt from a prompt's words, which say less than its record did.
UNDATED = 0


@frozen
class Note:
    """The content of an annotation. Blank text makes it a plain highlight."""

    id: str
    source: Source
    anchor: Anchor
    text: str
    created_at: int
    supplemental_to: str | None = None

    @property
    def highlight_only(self) -> bool:
        return not self.text.strip()


@frozen
class AttachmentIdentity:
    """What the host's attachment service calls a file. Never its bytes."""

    type: Literal["image", "file"]
    attachment_id: str
    size: int
    name: str | None = None
    media_type: str | None = None


@frozen
class Batch:
    """`notes` are in ordinal order. `session_id` is the agent's own id for the session."""

    id: str
    session_id: str
    notes: tuple[Note, ...]
    created_at: int
    overall: str = ""
    locale: Locale = "en"
    mode: Mode = "answer"
    attachments: tuple[AttachmentIdentity, ...] = ()
