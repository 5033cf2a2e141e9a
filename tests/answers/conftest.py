from tests.scenarios.conftest import clock, world  # noqa: F401
