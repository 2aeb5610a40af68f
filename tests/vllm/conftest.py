import sys

import pytest

pytest.register_assert_rewrite("promises", "checks", "against_stock")
sys.path += ["tests/contract", "tests/servers"]


@pytest.fixture(scope="session")
def driver():
    import drivers

    return drivers.Vllm
