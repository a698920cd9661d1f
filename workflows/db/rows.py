"""Reading and changing rows by the values of their columns, without the ORM's query compiler.

A hosted turn makes about thirty such queries, and compiling them took a third of its time.
A condition is a column's name with a value, or with a tuple of the values that it may have.
"""

from typing import Any, TypeVar

from django.db.models import Model

from workflows.db import statements
from workflows.db.connections import current, is_postgres

M = TypeVar("M", bound=Model)


def matching(model: type[M], *, lock: bool = False, **conditions: Any) -> list[M]:
    """With `lock`, other writers of these rows wait until the transaction ends."""
    table = model._meta.db_table
    where, params = _where(model, conditions)
    locking = "FOR NO KEY UPDATE" if lock and is_postgres() else ""  # SQLite has one writer at a time
    sql = f"SELECT {statements.columns(model, table)} FROM {table} WHERE {where} {locking}"
    return [statements.instance(model, row) for row in statements.named(sql, params)]


def first(model: type[M], **conditions: Any) -> M | None:
    return next(iter(matching(model, **conditions)), None)


def update(model: type[Model], changes: dict[str, Any], **conditions: Any) -> bool:
    """Gives whether any row met the conditions."""
    assignments = ", ".join(f"{name} = %s" for name in changes)
    values = [_stored(model, name, value) for name, value in changes.items()]
    where, params = _where(model, conditions)
    sql = f"UPDATE {model._meta.db_table} SET {assignments} WHERE {where} RETURNING 1"
    return bool(statements.query(sql, [*values, *params]))


def _where(model: type[Model], conditions: dict[str, Any]) -> tuple[str, list[Any]]:
    tests, params = [], []
    for name, wanted in conditions.items():
        values = wanted if isinstance(wanted, tuple) else (wanted,)
        tests.append(f"{name} IN ({statements.marks(values)})")
        params += [_stored(model, name, value) for value in values]
    return " AND ".join(tests), params


def _stored(model: type[Model], name: str, value: Any) -> Any:
    field: Any = model._meta.get_field(name)
    return field.get_db_prep_save(value, current())
