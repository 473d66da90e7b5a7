from tests.bench.rig import peak_megabytes
from tests.harness.client import daemon_of
from tests.harness.dsh_logs import SyntheticLog


async def test_a_600_mb_log_of_mostly_tool_output_opens_in_bounded_memory(sandbox, connect):
    log = SyntheticLog(sandbox)
    log.grow_to(600_000_000)
    client = await connect()
    before = peak_megabytes(daemon_of(sandbox).pid)
    session = await client.open(f"dsh:{log.id}")
    note = await session.note(f"Finding {log.turns}:")
    first = await session.note("Finding 1:", messageId="reply-1")
    for each in (note, first):
        assert (await session.locate(annotationId=each))["match"] == "exact"
    assert peak_megabytes(daemon_of(sandbox).pid) < before + 100
