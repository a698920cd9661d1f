"""What steps add to the conversation's page: a failure, subagents under their calls, todos and files."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import takewhile
from typing import Any, NamedTuple

from chat.models import Tip
from chat.pages.cards import Call, Card
from chat.pages.steps.addresses import address, address_at, state_of
from chat.tree.entries import Entry
from chat.tree.indexer import items_of
from checkpoints.encoding.json import plain_item
from checkpoints.execution.nesting import find_subgraphs
from checkpoints.execution.tasks import Task, tasks_from
from checkpoints.inspector import lineages
from checkpoints.inspector.derived import FILES, is_message
from checkpoints.inspector.states import LazyState
from checkpoints.models import CheckpointHeader
from checkpoints.store.reader import Reader
from threadfold.errors import BrokenChain
from threadfold.values import content_of
from workflows.conf import options

_MOST_FILES = 50
_MOST_TODOS = 200


class Subagent(NamedTuple):
    call: Call
    name: str
    version: str  # changes as it works
    messages: str  # two addresses
    steps: str


def beside_messages(reader: Reader, tip: Tip) -> dict[str, Any]:
    """For steps/failure.html, steps/no_messages.html and steps/side.html."""
    head = tip.header
    branch = {} if head.thread_ts == reader.workflow.newest_ts else {"head": head.thread_ts}
    context: dict[str, Any] = {"steps_address": address(head.workflow_id, **branch)}
    with suppress(BrokenChain):  # damage must not take the messages away; the Steps view names it
        context["failure"] = _failure(reader, head, branch)
        state = LazyState(reader, head)
        context |= _todos_and_files(state)
        if not tip.depth:
            context["other_channel"] = channel_with_messages(state)
    return context


def channel_with_messages(state: LazyState) -> str | None:
    """A channel that the chat does not show, though it holds a list of messages."""
    for channel in state.channels:
        first = items_of(state.value(channel))[:1]
        if first and is_message(plain_item(first[0])) and channel not in options.MESSAGE_CHANNELS:
            return channel
    return None


def _todos_and_files(state: LazyState) -> dict[str, Any]:
    head, files = state.header, content_of(state.value(FILES) or {})
    todos = map(plain_item, items_of(state.value("todos"))[:_MOST_TODOS])
    names = sorted(str(plain_item(key)) for key in files) if isinstance(files, dict) else []
    return {
        "todos": [todo if isinstance(todo, dict) else {"content": todo} for todo in todos],
        "files": [(name, address_at(head, "file_versions", key=name)) for name in names[:_MOST_FILES]],
        "all_files": len(names) > _MOST_FILES and state_of(head)([FILES]),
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
    if not any(card.calls for card in cards) or not reader.headers.filter(lineage__gt=0).exists():
        return []
    try:
        return list(_subagents(reader, tip, cards))
    except BrokenChain:  # damage must not take the messages away
        return []


def _subagents(reader: Reader, tip: Tip, cards: Sequence[Card]) -> Iterator[Subagent]:
    calling = [(card, _results(card, cards[n + 1 :])) for n, card in enumerate(cards) if card.calls]
    ends = {entry.node.header_id for _, results in calling for entry in results}
    parents = dict(reader.headers.filter(pk__in=ends).values_list("pk", "parent"))
    origins = [(card, _origins(card, results, parents, tip)) for card, results in calling]
    headers = reader.headers.in_bulk(
        {pk for card, pks in origins for pk in (card.entry.node.header_id, *pks)}
    )
    writes = reader.writes(list(headers.values()))
    tasks = {pk: tasks_from(reader, header, writes[pk]) for pk, header in headers.items()}
    find_subgraphs(reader, [(headers[pk], task) for pk in tasks for task in tasks[pk]])
    for card, pks in origins:
        ran = [task for pk in pks for task in tasks.get(pk, [])]
        found = [each for task in ran for each in _run_by(reader, tip, card, task, ran_the_calls=True)]
        yield from found
        if not found:  # the calls may have been abandoned where they were made
            for task in tasks.get(card.entry.node.header_id, []):
                yield from _run_by(reader, tip, card, task, ran_the_calls=False)


def _results(card: Card, following: Sequence[Card]) -> list[Entry]:
    """What answered a card's calls. A result that has alternatives is a card of its own."""
    if card.entry.type == "tool":
        return []
    return [*card.folded, *takewhile(lambda entry: entry.type == "tool", (each.entry for each in following))]


def _origins(card: Card, results: list[Entry], parents: Mapping[int, int | None], tip: Tip) -> list[int]:
    """The checkpoints from which a card's calls ran on this branch, or are running."""
    node = card.entry.node
    found = [parents.get(entry.node.header_id) for entry in results if entry.node.header_id != node.header_id]
    answered = {entry.message.tool_call_id for entry in results}
    is_open = any(not call.result and call.id not in answered for call in card.calls)
    if is_open and node.depth + len(results) == tip.depth:
        found.append(tip.header.pk)
    return [pk for pk in dict.fromkeys(found) if pk]


def _run_by(reader: Reader, tip: Tip, card: Card, task: Task, *, ran_the_calls: bool) -> Iterator[Subagent]:
    for namespace in task.subgraphs:
        head = lineages.subgraph_head(reader, namespace)
        assert head  # its namespace was found by its checkpoints
        ids = [head.metadata_value("lc_tool_call_id"), *(call.id for call in task.calls)]
        named = [call for call_id in ids for call in card.calls if call_id and call.id == call_id]
        # A tool node that was not started by a `Send` runs all the calls in one task.
        for call in named[:1] or (card.calls[-1:] if ran_the_calls and not task.calls else []):
            messages, steps = address_at(head, "step_messages"), address_at(head, head=tip.header.thread_ts)
            yield Subagent(call, lineages.subgraph_name(head), head.thread_ts, messages, steps)
