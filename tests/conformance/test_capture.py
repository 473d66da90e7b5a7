"""Every form of target."""

from tests.conformance.stage import range_of, selection
from tests.conformance.traffic import covers
from tests.harness.client import refused

CODE = "```py\nq = Queue(8)\nq.put(job)\nq.join()\n```"
REPLY = f"""\
Use a **bounded
queue** &amp; see [the docs](http://example.test).

- first item
- second item

{CODE}

| Size | Wait |
| --- | --- |
| 8 | long |
| 64 | short |"""


async def taken(session, **target):
    return (await session.capture(target=target))["buffer"]


async def test_a_passage_has_a_span_in_the_source_and_a_quote_in_the_rendered_text(stage):
    session = await stage.open(REPLY)
    document = await session.document()
    source = "queue** &amp; see [the"
    selected = await taken(session, **selection(document, source))
    start = REPLY.index(source)
    assert selected["span"] == {"exact": source, "start": start, "end": start + len(source)}
    assert selected["quote"]["exact"] == "queue & see the"
    for words in (source, "queue &  see\nthe"):
        quoted = await taken(session, exact=words)
        assert (quoted["span"], quoted["quote"]) == (selected["span"], selected["quote"])

    code = {"kind": "code", "language": "py", "startLine": 2, "endLine": 3}
    assert (await taken(session, exact="put(job)\nq.join"))["structure"] == code
    cells = {"kind": "table", "startRow": 1, "startColumn": 1, "endRow": 2, "endColumn": 0}
    assert (await taken(session, exact="long |\n| 64"))["structure"] == cells
    whole = await taken(session, messageId="reply-1")
    assert (whole["source"]["whole"], whole["span"]["exact"]) == (True, REPLY)


async def test_a_cursor_takes_its_paragraph_list_item_or_code_block(stage, sandbox):
    session = await stage.open(REPLY)
    document = await session.document()
    for cursor, block in (
        ("docs", REPLY.partition("\n\n")[0]),
        ("second", "second item"),
        ("put", CODE),
    ):
        result = await session.capture(target=selection(document, cursor) | {"paragraph": True})
        assert result["buffer"]["span"]["exact"] == block
        assert result["range"] == range_of(document["text"], block)
    content = "one\n\ntwo\nthree\n\nfour\n"
    in_file = {"uri": (sandbox.work / "new.txt").as_uri(), "content": content, "paragraph": True}
    buffer = await taken(session, **in_file, range=range_of(content, "three"))
    assert buffer["span"]["exact"] == "two\nthree"


@covers("AMBIGUOUS")
async def test_repeated_words_are_listed_and_overlapping_notes_are_independent(stage):
    session = await stage.open("retry once,\nthen retry twice")
    with refused("AMBIGUOUS") as caught:
        await session.begin("retry")
    data = caught.value.data
    assert data["count"] == 2
    assert [(each["occurrence"], each["line"]) for each in data["occurrences"]] == [(1, 1), (2, 2)]
    with refused("NOT_FOUND"):
        await session.begin("retry", occurrence=3)
    inner, outer = await session.note("retry", occurrence=2), await session.note("then retry twice")
    document = await session.document()
    assert {each["annotationId"]: each["range"] for each in document["annotations"]} == {
        inner: range_of(document["text"], "retry"),
        outer: range_of(document["text"], "then retry twice"),
    }


@covers("OUT_OF_RANGE")
async def test_a_selection_is_trimmed_to_its_reply_and_may_touch_no_other_message(stage):
    session = await stage.open("First reply.", "Second reply.")
    document = await session.document()
    text, uri = document["text"], document["uri"]

    def between(first, last):
        return {"start": range_of(text, first)["start"], "end": range_of(text, last)["end"]}

    result = await session.capture(target={"uri": uri, "range": between("## ", "reply.\n")})
    assert result["range"] == range_of(text, "Second reply.")
    past_the_end = {"start": {"line": 900, "character": 0}, "end": {"line": 901, "character": 0}}
    for where in (between("First", "Second"), range_of(text, "Design it."), past_the_end):
        with refused("OUT_OF_RANGE"):
            await session.begin(uri=uri, range=where)
    with refused("OUT_OF_RANGE"):
        await session.begin("Design", messageId="prompt-1")
    with refused("EMPTY"):
        await session.begin(**selection(document, " "))
    with refused("NOT_FOUND"):
        await session.begin("First")
    for target in ({}, {"uri": uri}, {"uri": uri, "range": between("Second", "First")}):
        with refused(code=-32602):
            await session.capture(target=target)
    assert len((await session.open()).buffers) == 1
