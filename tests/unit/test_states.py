"""Every pair of state and event, and the diagrams in protocol.md."""

from itertools import product
from typing import get_args

import pytest
from attrs import evolve

from postil.core import annotation, outbox
from postil.core.batch import Batch, Note
from postil.core.sources import MessageSource
from postil.text.selectors import Anchor, Quote
from tests.harness.programs import ROOT

NOTE = Note("n", MessageSource("m", 1), Anchor(Quote("x", "", "", 0, 1)), "why?", 0)
READY = outbox.frozen_submission(Batch("s", "session", (NOTE,), 0), "prompt", 1)


def table(text):
    """A dot is an event that changes nothing."""
    events, *rows = (line.split() for line in text.strip().splitlines())
    return {
        (state, event): state if after == "." else after
        for state, *afters in rows
        for event, after in zip(events, afters, strict=True)
    }


SUBMISSION = table("""
          attempt accept   fail   enqueue claim    lose   remove    discard   handOff   record
ready     sending .        failed queued  accepted .      withdrawn discarded handedOff sent
sending   .       accepted failed queued  accepted .      withdrawn .         .         sent
accepted  .       .        .      queued  .        failed withdrawn discarded .         sent
queued    .       .        .      .       accepted failed withdrawn discarded .         sent
failed    sending .        .      queued  accepted .      withdrawn discarded .         sent
handedOff .       .        .      .       .        .      .         discarded .         sent
withdrawn .       .        .      .       .        .      .         .         .         sent
discarded .       .        .      .       .        .      .         .         .         sent
sent      .       .        .      .       .        .      .         .         .         .
""")

NOTES = table("""
          submit release record acknowledge
draft     queued .       sent   .
queued    .      draft   sent   processed
sent      .      .       .      processed
processed .      .       .      .
""")


def test_every_submission_transition():
    pairs = product(get_args(outbox.SubmissionStatus), get_args(outbox.Event))
    found = {pair: evolve(READY, status=pair[0]).after(pair[1]).status for pair in pairs}
    assert found == SUBMISSION


def test_every_note_transition():
    pairs = product(get_args(annotation.NoteStatus), get_args(annotation.NoteEvent))
    assert {pair: annotation.next_note_status(*pair) for pair in pairs} == NOTES


@pytest.mark.parametrize(
    ("events", "status"),
    [
        (["attempt", "fail"], "queued"),
        (["attempt", "enqueue", "remove"], "draft"),
        (["attempt", "fail", "discard"], "draft"),
        (["attempt", "fail", "discard", "record"], "sent"),
        (["attempt", "record", "fail", "remove"], "sent"),
    ],
)
def test_notes_follow_their_batch_and_the_batch_stays_frozen(events, status):
    submission = READY
    for event in events:
        submission = submission.after(event)
    assert submission.notes == {"n": status}
    assert (submission.batch, submission.text, submission.attempts) == (READY.batch, "prompt", 1)


def diagram(transitions, events):
    arrows = {}
    for state, moves in transitions.items():
        for event, after in moves.items():
            if after != state:
                arrows.setdefault((state, after), []).append(event)
    lines = [f"    {a} --> {b}: {', '.join(names)}" for (a, b), names in arrows.items()]
    rows = [f"| `{event}` | {meaning} |" for event, meaning in events.items()]
    legend = ["| Event | When |", "| --- | --- |", *rows]
    return "\n".join(["```mermaid", "stateDiagram-v2", *lines, "```", "", *legend])


@pytest.mark.parametrize(
    "machine",
    [(annotation.NOTE_TRANSITIONS, annotation.NOTE_EVENTS), (outbox.TRANSITIONS, outbox.EVENTS)],
)
def test_protocol_md_draws_the_tables(machine):
    drawn = diagram(*machine)
    assert drawn in (ROOT / "protocol.md").read_text(), f"protocol.md should hold:\n\n{drawn}"
