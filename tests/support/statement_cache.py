"""Lets all SQLite engines of a test run share their compiled statements, which each would otherwise compile anew."""

from functools import partial

from sqlalchemy.util import LRUCache

from sectionbot.store import database


class _SharedCache(LRUCache):
    """A key starts with the engine's own dialect object, and all of these are alike."""

    def get(self, key, default=None):
        return super().get(key[1:], default)

    def __setitem__(self, key, value):
        super().__setitem__(key[1:], value)


def share_compiled_statements():
    options = {"compiled_cache": _SharedCache(2000)}
    database.create_async_engine = partial(database.create_async_engine, execution_options=options)
