"""Conformance checks for plugins, which every built-in architecture and system passes too.

Each function returns a list of named checks, to be called with no argument::

    @pytest.mark.parametrize("check", architecture_checks("mlp"))
    def test_conformance(check):
        check()
"""

from nosmooth.testing.architectures import architecture_checks
from nosmooth.testing.common import Check
from nosmooth.testing.systems import system_checks

__all__ = ["Check", "architecture_checks", "system_checks"]
