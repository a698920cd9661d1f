"""Narrowing a list of workflows by words and metadata."""

from collections.abc import Mapping
from typing import NamedTuple

from django.db.models import QuerySet

from workflows import limits
from workflows.models import Workflow
from workflows.search import index, metadata, updating, words

LONGEST_QUERY = 200
SECONDS_TO_CATCH_UP = 50  # a proxy usually gives up at 60


class Found(NamedTuple):
    workflows: QuerySet[Workflow]
    unindexed: int = 0  # changed workflows that there was no time to read, as after a large import


def find(workflows: QuerySet[Workflow], query: str, values: Mapping[str, str]) -> Found:
    """Those that hold all the words of `query`, and have all these metadata `values`."""
    limits.check_name("q", query, LONGEST_QUERY)
    if not query.strip() and not values:
        return Found(workflows)
    unindexed = updating.catch_up(workflows, SECONDS_TO_CATCH_UP)
    for key, value in values.items():
        workflows = metadata.having(workflows, key, value)
    if query.strip():
        wanted = words.to_look_up(query)
        workflows = workflows.filter(pk__in=index.holding(wanted)) if wanted else workflows.none()
    return Found(workflows, unindexed)
