import pytest

from tests.faults.run import fault_run
from tests.support import postgres


def test_balances_are_right_after_faults_on_sqlite(tmp_path):
    seen, charged = fault_run(tmp_path, None, 600, 1, wait_for_leases=False)
    assert charged["completed"] >= seen["completed"] > 0


@pytest.mark.usefixtures("cluster")
def test_balances_are_right_after_faults_on_postgres(tmp_path):
    with postgres.cluster() as own:
        seen, charged = fault_run(tmp_path, own, 600, 1, wait_for_leases=False)
    assert charged["completed"] >= seen["completed"] > 0
