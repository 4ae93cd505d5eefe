import pytest

from nosmooth.testing import architecture_checks, system_checks

CHECKS = system_checks("van-der-pol") + system_checks("nikolaevskiy") + architecture_checks("mlp")


@pytest.mark.parametrize("check", CHECKS)
def test_conformance(check):
    check()
