"""Narrowing a list of workflows by words and metadata."""

from collections.abc import Mapping
from typing import NamedTuple

from django.db.models import Case, Q, QuerySet, When

from workflows import limits
from workflows.models import Workflow
from workflows.search import index, metadata, updating, words

LONGEST_QUERY = 200
SECONDS_TO_CATCH_UP = 50  # a proxy usually gives up at 60


class Found(NamedTuple):
    workflows: QuerySet[Workflow]
    unindexed: int = 0  # changed workflows that there was no time to read, as after a large import


def find(
    workflows: QuerySet[Workflow], query: str, values: Mapping[str, str], *, strict: bool = False
) -> Found:
    """Those that hold all the words of `query`, and have all these metadata `values`.

    Matches in the title come first, and otherwise the most recently active. For `strict`, see `catch_up`.
    """
    workflows = workflows.order_by("-updated_at", "-pk")
    limits.check_name("q", query, LONGEST_QUERY)
    if not query.strip() and not values:
        return Found(workflows)
    unindexed = updating.catch_up(workflows, SECONDS_TO_CATCH_UP, strict=strict)
    for key, value in values.items():
        workflows = metadata.having(workflows, key, value)
    if query.strip():
        wanted = words.to_look_up(query)
        workflows = workflows.filter(pk__in=index.holding(wanted)) if wanted else workflows.none()
        workflows = workflows.order_by(_title_rank(query), "-updated_at", "-pk")
    return Found(workflows, unindexed)


def _title_rank(query: str) -> Case:
    """0 for a title that is the query, 1 for one that has all its words, and 2 for any other."""
    has_words = Q(search_state__isnull=False)
    for word in words.spaced(query).split():
        before = "" if words.is_unspaced(word) else " "
        after = "" if words.matches_longer_words(word) else " "
        has_words &= Q(search_state__folded_title__contains=before + word + after)
    is_query = Q(search_state__folded_title=words.spaced(query))
    return Case(When(is_query, then=0), When(has_words, then=1), default=2)
