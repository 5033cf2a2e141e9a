import functools

import pytest

from tests.packaging.installing import AIRFLOWS, ROOT, Environment, uv


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    """The wheel is built from the source archive, so the tests notice a file that is missing from either."""
    folder = tmp_path_factory.mktemp("dist")
    uv("build", "--out-dir", folder, ROOT, cwd=folder)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="session")
def airflow_with_wheel(wheel, tmp_path_factory):
    """Gives an environment of that Airflow with the wheel added, and its packages from before the wheel."""

    @functools.cache
    def build(version):
        environment = Environment(tmp_path_factory.mktemp("airflow") / "venv")
        environment.install(f"apache-airflow=={version}", "psycopg2-binary", "asyncpg", before=AIRFLOWS[version])
        before = environment.packages
        environment.install(f"{wheel}[postgres]")
        return environment, before

    return build
