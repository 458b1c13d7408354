"""The contract tests that every model has to pass, and the simulated data that they use."""

import pytest

pytest.register_assert_rewrite(f"{__name__}.contract")
