"""A workflow's metadata: what was posted, over the plain values that its graph's config put in checkpoints.

The first is `Workflow.metadata`. The second is derived, and kept with the search index.
A key that holds a secret is never indexed, shown or matched.
"""

import json
from collections.abc import Mapping
from functools import partial
from typing import Any

from django.db.models import F, Func, QuerySet, TextField
from django.db.models.functions import Coalesce

from threadfold.errors import Invalid
from workflows import limits
from workflows.consistency import consistent_read
from workflows.models import SearchState, Workflow
from workflows.search import sources
from workflows.secrets import is_secret, without_secrets

MOST_BYTES = 16_384
_MOST_CONFIG_KEYS = 100
PREFIX = "metadata."


def of(workflow: Workflow) -> dict[str, Any]:
    """The metadata to show, which is current even where the index is not.

    For many workflows, prefetch `search_state`.
    """
    state = getattr(workflow, "search_state", None)
    if state and state.generation != workflow.generation:
        state = None
    if state and state.write_count == workflow.write_count:
        config = state.config
    elif workflow.packed:
        config, _ = consistent_read(workflow, partial(read_config, workflow, state), keep_packed=True)
    else:
        config = read_config(workflow, state)[0] if workflow.write_count else {}
    return dict(without_secrets({**config, **workflow.metadata}))


def read_config(workflow: Workflow, known: SearchState | None) -> tuple[dict[str, Any], int]:
    """The newest value of each key, and the row id of the last checkpoint that was read."""
    config, after = (dict(known.config), known.last_checkpoint) if known else ({}, 0)
    last = after
    for source in sources.configs:
        for checkpoint_id, values in source(workflow, after):
            last = max(last, checkpoint_id)
            for key, value in values.items():
                if key in config or (len(config) < _MOST_CONFIG_KEYS and not is_secret(key)):
                    config[key] = value
    return config, last


def patched(posted: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """`posted` with the keys of `changes` set, or removed where they are null."""
    result = {key: value for key, value in {**posted, **changes}.items() if value is not None}
    limits.check_nesting("metadata", result)
    try:
        text = json.dumps(result, ensure_ascii=False, allow_nan=False)
    except ValueError:
        raise Invalid("metadata holds NaN or an infinity.", field="metadata") from None
    _check_texts(result)
    if len(text.encode()) > MOST_BYTES:
        raise Invalid(f"metadata is larger than the limit of {MOST_BYTES:,} bytes.", field="metadata")
    return result


def _check_texts(value: Any) -> None:
    if isinstance(value, str):
        limits.check_name("metadata", value, None)
    elif isinstance(value, dict):
        _check_texts([*value, *value.values()])
    elif isinstance(value, list):
        for each in value:
            _check_texts(each)


def asked_for(query: Mapping[str, Any]) -> dict[str, str]:
    """The `metadata.KEY=VALUE` parameters of a query string."""
    return {name.removeprefix(PREFIX): query[name] for name in query if name.startswith(PREFIX)}


def having(workflows: QuerySet[Workflow], key: str, value: str) -> QuerySet[Workflow]:
    """A number or a boolean matches as JSON spells it. Bring the index up to date first."""
    limits.check_name("metadata", key + value, None)
    if is_secret(key):
        return workflows.none()
    found = Coalesce(_ValueAsText("metadata", key), _ValueAsText("search_state__config", key))
    return workflows.alias(metadata_value=found).filter(metadata_value=value)


class _ValueAsText(Func):
    """One key of a JSON column. Django's own lookup would read the key `0` as a place in a list."""

    output_field = TextField()

    def __init__(self, column: str, key: str) -> None:
        super().__init__(F(column))
        self.key = key

    def as_postgresql(self, compiler: Any, connection: Any, **_: Any) -> Any:
        column, params = compiler.compile(self.get_source_expressions()[0])
        return f"({column} ->> %s::text)", [*params, self.key]

    def as_sqlite(self, compiler: Any, connection: Any, **_: Any) -> Any:
        column, params = compiler.compile(self.get_source_expressions()[0])
        as_text = "CASE WHEN type IN ('true', 'false') THEN type ELSE CAST(value AS TEXT) END"
        return f"(SELECT {as_text} FROM json_each({column}) WHERE key = %s)", [*params, self.key]
