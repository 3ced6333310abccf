import asyncio
import os
import time

import pytest

from ferrule.core.isolation import HelperDied, Helpers


@pytest.mark.parametrize(
    ("call", "error"),
    [((time.sleep, 60), TimeoutError), ((os._exit, 1), HelperDied), ((int, "x"), ValueError)],
)
def test_work_that_hangs_crashes_or_raises_harms_no_other(call, error):
    async def scenario():
        helpers = Helpers(most=1)
        with pytest.raises(error):
            await helpers.run(2, *call)
        assert await helpers.run(30, int, "7") == 7
        await helpers.close()

    asyncio.run(scenario())
