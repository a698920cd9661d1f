"""What steps add to the conversation's page: a failure, subagents under their calls, todos and files."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from chat.models import Tip
from chat.pages.cards import Call, Card
from chat.pages.steps.addresses import address, address_at
from chat.pages.steps.changes import locator
from chat.pages.steps.parts import FILES
from checkpoints.encoding.json import plain, plain_item
from checkpoints.errors import BrokenChain
from checkpoints.inspector import lineages
from checkpoints.inspector.states import LazyState
from checkpoints.inspector.tasks import Task, find_subgraphs, tasks_from
from checkpoints.models import CheckpointHeader
from checkpoints.store.reader import Reader
from threadfold.values import content_of

_MOST_FILES = 50


class Subagent(NamedTuple):
    call: Call
    name: str
    version: str  # changes as it works
    messages: str  # two addresses
    steps: str


def beside_messages(reader: Reader, tip: Tip) -> dict[str, Any]:
    """For steps/button.html, steps/failure.html and steps/side.html."""
    head = tip.header
    branch = {} if head.thread_ts == reader.workflow.newest_ts else {"head": head.thread_ts}
    context: dict[str, Any] = {"steps_address": address(head.workflow_id, **branch)}
    with suppress(BrokenChain):  # damage must not take the messages away; the Steps view names it
        context["failure"] = _failure(reader, head, branch)
        context |= _todos_and_files(reader, head)
    return context


def _todos_and_files(reader: Reader, head: CheckpointHeader) -> dict[str, Any]:
    values = LazyState(reader, head).values(["todos", FILES])
    todos, files = plain(values.get("todos", [])), content_of(values.get(FILES, {}))
    names = sorted(str(plain_item(key)) for key in files) if isinstance(files, dict) else []
    return {
        "todos": [t if isinstance(t, dict) else {"content": t} for t in todos]
        if isinstance(todos, list)
        else [],
        "files": [(name, address_at(head, "file_versions", key=name)) for name in names[:_MOST_FILES]],
        "all_files": len(names) > _MOST_FILES and locator(head)([FILES]),
    }


def _failure(reader: Reader, head: CheckpointHeader, branch: dict[str, str]) -> dict[str, Any] | None:
    failures = lineages.failure(reader, head)
    if not failures:
        return None
    header, task = failures[-1]
    nodes = [each.task.label for each in failures]
    return {"nodes": nodes, "message": task.error, "address": address_at(header, **branch)}


def subagents(reader: Reader, tip: Tip, cards: Sequence[Card]) -> list[Subagent]:
    """The subgraphs that the tool calls on these cards ran, for steps/subagent.html."""
    calling = [card for card in cards if card.calls]
    if not calling or not reader.headers.filter(lineage__gt=0).exists():
        return []
    try:
        return _subagents(reader, tip, calling)
    except BrokenChain:  # as above
        return []


def _subagents(reader: Reader, tip: Tip, calling: list[Card]) -> list[Subagent]:
    results = {entry.node.header_id for card in calling for entry in card.folded}
    parents = dict(reader.headers.filter(pk__in=results).values_list("pk", "parent"))
    origins = [_origins(card, parents, tip) for card in calling]
    headers = reader.headers.in_bulk({pk for each in origins for pk in each})
    writes = reader.writes(list(headers.values()))
    tasks = {pk: tasks_from(reader, header, writes[pk]) for pk, header in headers.items()}
    find_subgraphs(reader, [(headers[pk], task) for pk in tasks for task in tasks[pk]])
    return [
        subagent
        for card, each in zip(calling, origins, strict=True)
        for pk, ran_the_calls in each.items()
        for task in tasks.get(pk, [])
        for subagent in _run_by(reader, tip, card, task, ran_the_calls)
    ]


def _origins(card: Card, parents: Mapping[int, int | None], tip: Tip) -> dict[int, bool]:
    """The checkpoints from which a card's calls may have started, and whether each surely ran them."""
    own = card.entry.node.header_id
    later = [parents.get(entry.node.header_id) for entry in card.folded if entry.node.header_id != own]
    if card.entry.node.depth + len(card.folded) == tip.depth and not all(call.result for call in card.calls):
        later.append(tip.header.pk)
    return {own: False} | {pk: True for pk in later if pk}


def _run_by(reader: Reader, tip: Tip, card: Card, task: Task, ran_the_calls: bool) -> Iterator[Subagent]:
    for namespace in task.subgraphs:
        head = lineages.subgraph_head(reader, namespace)
        assert head  # its namespace was found by its checkpoints
        ids = [head.metadata_value("lc_tool_call_id"), *(call.id for call in task.calls)]
        named = [call for call_id in ids for call in card.calls if call_id and call.id == call_id]
        # A tool node that was not started by a `Send` runs all the calls in one task.
        for call in named[:1] or (card.calls[-1:] if ran_the_calls and not task.calls else []):
            messages, steps = address_at(head, "step_messages"), address_at(head, head=tip.header.thread_ts)
            yield Subagent(call, lineages.subgraph_name(head), head.thread_ts, messages, steps)
