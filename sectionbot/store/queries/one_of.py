"""IN with one parameter. With a parameter for each of 200 policies, sending a query takes longer than answering it."""

from collections.abc import Iterable
from typing import Any

from sqlalchemy import ARRAY, JSON, Boolean, ColumnElement, SQLColumnExpression, literal
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

from sectionbot.store.base import SafeText

_TEXTS = ARRAY(SafeText).with_variant(JSON(), "sqlite")


class _OneOf(FunctionElement[bool]):
    type = Boolean()
    inherit_cache = True


def one_of(column: SQLColumnExpression[Any], texts: Iterable[str]) -> ColumnElement[bool]:
    # As a comparison it gets no "= 1" on SQLite, which would keep it from using an index.
    return _OneOf(column, literal(list(texts), _TEXTS)).as_comparison(1, 2)


@compiles(_OneOf)
def _compile(element: _OneOf, compiler: SQLCompiler, **options: Any) -> str:
    column, texts = (compiler.process(each, **options) for each in element.clauses)
    if compiler.dialect.name == "sqlite":
        return f"({column} IN (SELECT value FROM json_each({texts})))"
    return f"({column} = ANY({texts}))"
