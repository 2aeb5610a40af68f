import sys

import pytest

pytest.register_assert_rewrite("promises")
sys.path.append("tests/python_engines")
