from tests.store.conftest import connect, database, url

__all__ = ["connect", "database", "url"]
