"""POSTIL_TEST_KILLS is the number of kills, and POSTIL_TEST_SEED picks them."""

import os

import pytest

from tests.faults.kills import Ordeal

KILLS = int(os.environ.get("POSTIL_TEST_KILLS", "8"))
SEED = int(os.environ.get("POSTIL_TEST_SEED", "1"))


@pytest.mark.timeout(600 + 30 * KILLS)
async def test_no_kill_loses_a_save_doubles_a_batch_or_makes_a_status_false(
    sandbox, model, connect, capsys
):
    async with Ordeal(sandbox, model, connect, SEED) as ordeal:
        try:
            await ordeal.run(KILLS)
        finally:
            with capsys.disabled():
                print(f"\nseed {SEED}: {ordeal.tally()}")
