"""The port's values as the bridge takes and gives them."""

import re
from base64 import b64encode
from collections.abc import Sequence
from typing import Any

from postil.core import payload
from postil.core.batch import AttachmentIdentity
from postil.core.diffs import FileDiff
from postil.hosts.port import Delivery, Upload

Json = dict[str, Any]

# By content, not by name: DSH refuses an image whose type is not the declared one.
_IMAGE_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"(?s)RIFF....WEBP",
}
_OMITTED = {"binary": "binary", "oversized": "too large"}


def delivery(delivery: Delivery) -> Json:
    return {
        "payload": payload.dump(delivery.batch),
        "text": delivery.text,
        "uploads": uploads(delivery.uploads),
    }


def uploads(files: Sequence[Upload]) -> list[Json]:
    return [
        {"name": file.name, "data": b64encode(file.data).decode(), "mediaType": _image(file.data)}
        for file in files
    ]


def _image(data: bytes) -> str | None:
    return next((kind for kind, start in _IMAGE_SIGNATURES.items() if re.match(start, data)), None)


def identities(items: list[Json]) -> tuple[AttachmentIdentity, ...]:
    return tuple(
        AttachmentIdentity(
            item["type"],
            item["attachmentId"],
            item["bytes"],
            item.get("name"),
            item.get("mediaType"),
        )
        for item in items
    )


def file_diffs(files: list[Json]) -> tuple[FileDiff, ...]:
    return tuple(
        FileDiff(
            index,
            file["path"],
            "".join(map(_hunk, file.get("hunks", ()))),
            _OMITTED.get(file["kind"]),
        )
        for index, file in enumerate(files)
    )


def _hunk(hunk: Json) -> str:
    head = "@@ -{oldStart},{oldLines} +{newStart},{newLines} @@".format_map(hunk)
    return "".join(f"{line}\n" for line in (head, *hunk["lines"]))
