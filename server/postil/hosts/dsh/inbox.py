"""DSH's queue, replayed from its log, and what became of each batch that passed through. Pure."""

from typing import Literal

from attrs import Factory, define

from postil.core.presence import Activity, Placement
from postil.hosts.dsh.records import BATCH_PREFIX, Splice

Fate = Literal["queued", "claimed", "dropped", "lost"]

_PARKED: dict[Activity, str] = {
    "idle": "DSH paused its queue when a turn stopped or failed. Retry to set it going.",
    "closed": "DSH ended with this batch in its queue. Retry to set it going.",
}
_DROPPED = "DSH took the batch out of its queue, as it does on request and when it is closed."
_TURN_ENDED = "DSH's turn ended before the batch was recorded."
_PROCESS_ENDED = "DSH ended before the batch was recorded."


@define
class Inbox:
    # Message ids, by the name of the queue.
    queues: dict[str, list[str]] = Factory(dict)
    # By submission id, until the batch is in the transcript.
    fates: dict[str, Fate] = Factory(dict)

    def splice(self, splice: Splice) -> None:
        """Removals name positions, not ids, so every message must be followed, not only ours."""
        queue = self.queues.setdefault(splice.target, [])
        stop = splice.start + splice.removed_count
        if not 0 <= splice.start <= stop <= len(queue):
            raise ValueError("it changes a part of the queue that does not exist")
        inserted = [message.id for message in splice.inserted]
        self._mark(queue[splice.start : stop], "dropped" if splice.outcome else "claimed")
        self._mark(inserted, "queued")
        queue[splice.start : stop] = inserted

    def recorded(self, submission_id: str) -> None:
        self.fates.pop(submission_id, None)

    def turn_ended(self) -> None:
        for submission_id, fate in self.fates.items():
            if fate == "claimed":
                self.fates[submission_id] = "lost"

    def placements(self, activity: Activity) -> dict[str, Placement]:
        claimed = (
            Placement("lost", _PROCESS_ENDED) if activity == "closed" else Placement("claimed")
        )
        by_fate = {
            "queued": Placement("queued", _PARKED.get(activity)),
            "claimed": claimed,
            "dropped": Placement("dropped", _DROPPED),
            "lost": Placement("lost", _TURN_ENDED),
        }
        return {submission_id: by_fate[fate] for submission_id, fate in self.fates.items()}

    def _mark(self, message_ids: list[str], fate: Fate) -> None:
        for message_id in message_ids:
            if message_id.startswith(BATCH_PREFIX):
                self.fates[message_id.removeprefix(BATCH_PREFIX)] = fate
