"""The tasks that start from a checkpoint: their nodes, how they ended, and the subgraphs that they ran.

A checkpoint's pending writes belong to these tasks, and so to the step after it. A task that is still
running has no writes yet, so the tasks that are due are also worked out from the checkpoint itself.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import xxhash
from langgraph.checkpoint.serde.types import ERROR, INTERRUPT, RESUME, TASKS

from checkpoints.encoding.json import is_unreadable, plain, plain_item
from checkpoints.models import CheckpointHeader, lineage_of
from checkpoints.store.reader import Reader
from threadfold.records import Write
from threadfold.values import NONE
from workflows.db.batches import batches
from workflows.limits import storable

ANSWER = "__answer__"  # the channel of a write that records how an interrupt was answered
_NO_TASK = "00000000-0000-0000-0000-000000000000"  # the id of what a `Command` from outside writes
_HANDLED = "__error_source_node__"  # written beside an error that goes to an error handler
_NOT_OUTPUT = {ERROR, INTERRUPT, RESUME, _HANDLED}
_EDGE, _JOIN = "branch:to:", "join:"  # the channels that make a node due
_EDGE_PATH = re.compile(r"~__pregel_pull, (.+?)(?:, node_error_handler|, \d{10}|$)")
_SEND_PATH = re.compile(r"~__pregel_push, (\d{10})")
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


class ToolCall(NamedTuple):
    id: str
    name: str


@dataclass
class Task:
    id: str
    node: str  # empty if nothing that is stored names it
    send: int | None = None  # the number of the `Send` that started it
    calls: list[ToolCall] = field(default_factory=list)  # what that `Send` asked a tool node to run
    finished: bool = False
    handled: bool = False  # it failed, and an error handler ran in its place
    is_handler: bool = False
    # A task keeps its error and its interrupts when it is run again and finishes.
    error: str | None = None
    interrupts: list[dict[str, Any]] = field(default_factory=list)  # each is {id, value}
    subgraphs: list[str] = field(default_factory=list)  # see `find_subgraphs`

    @property
    def label(self) -> str:
        """Such as `tools: write_file`."""
        node = self.node or "unnamed node"
        return f"{node}: {', '.join(call.name for call in self.calls)}" if self.calls else node


def tasks_from(reader: Reader, header: CheckpointHeader, writes: Iterable[Write] | None = None) -> list[Task]:
    """The tasks that start from a checkpoint. Pass its `writes` if you have read them already."""
    pending = list(reader.writes([header])[header.pk] if writes is None else writes)
    by_task: dict[str, list[Write]] = {}
    for write in pending:
        if write.task_id != _NO_TASK and write.channel != ANSWER:
            by_task.setdefault(write.task_id, []).append(write)
    sent = list(_sent(reader, header))
    due = {task.id: task for task in (*_triggered(reader, header), *sent)}
    added = {task.id: task for task in (*_handlers(header, pending), *_sent_from_outside(header, pending))}
    tasks = []
    for task_id, own in by_task.items():
        task = due.pop(task_id, None) or added.get(task_id) or _named_by_path(task_id, own[0].task_path, sent)
        _note_outcome(task, own)
        tasks.append(task)
    written = {(task.node, task.send) for task in tasks}
    return tasks + [task for task in due.values() if (task.node, task.send) not in written]


def errors_of(tasks: Iterable[Task]) -> list[dict[str, str]]:
    """Each `{node, message}` once: a function that a node calls with `@task` fails along with the node."""
    distinct = dict.fromkeys((task.node, task.error) for task in tasks if task.error)
    return [{"node": node, "message": message} for node, message in distinct]


def error_message(write: Write) -> str | None:
    """What a write of `__error__` says. `None` for a task that was only cancelled, as when another failed."""
    data = plain_item(write.item)
    message = (
        "The error is encrypted, or otherwise unreadable to the server." if is_unreadable(data) else str(data)
    )
    return None if message.startswith("CancelledError(") else message


def checkpoint_field(header: CheckpointHeader, name: str, kind: type) -> Any:
    """A field of LangGraph's checkpoint, or an empty `kind` if the writer sent anything else."""
    value = plain_item(header.contents.fields.get(name, NONE))
    return value if isinstance(value, kind) else kind()


def _note_outcome(task: Task, writes: list[Write]) -> None:
    for write in writes:
        if write.channel == ERROR:
            task.error = error_message(write)
        elif write.channel == INTERRUPT:
            data = plain_item(write.item)
            task.interrupts += map(_interrupt, data if isinstance(data, list) else [data])
        task.handled |= write.channel == _HANDLED
        task.finished |= write.channel not in _NOT_OUTPUT


def _interrupt(data: Any) -> dict[str, Any]:
    if isinstance(data, dict) and "value" in data:
        return {"id": data.get("id"), "value": data["value"]}
    return {"id": None, "value": data}


def _named_by_path(task_id: str, path: str, sent: list[Task]) -> Task:
    if (match := _SEND_PATH.match(path)) and int(match[1]) < len(sent):
        like = sent[int(match[1])]
        return Task(task_id, like.node, like.send, like.calls)
    match = _EDGE_PATH.search(path)
    return Task(task_id, match[1] if match else "")


def _triggered(reader: Reader, header: CheckpointHeader) -> Iterator[Task]:
    """The tasks that edges lead to. An edit or a fork does not list the channels that became ready."""
    alive = header.channel_keys or []
    updated = checkpoint_field(header, "updated_channels", list) or [
        c for c in alive if c.startswith(_EDGE) or (c.startswith(_JOIN) and _is_complete(reader, header, c))
    ]
    ready = [c for c in updated if isinstance(c, str) and c.startswith((_EDGE, _JOIN))]
    for node in dict.fromkeys(channel.rpartition(":")[2] for channel in ready):
        joins = sorted(c for c in alive if c.startswith(_JOIN) and c.endswith(f":{node}"))
        yield Task(_task_id(header, node, "__pregel_pull", _EDGE + node, *joins), node)


def _is_complete(reader: Reader, header: CheckpointHeader, join: str) -> bool:
    """The channel `join:a+b:c` holds those of `a` and `b` that have run."""
    seen = plain(reader.value(header, join) or [])
    return isinstance(seen, list) and all(node in seen for node in join.split(":")[1].split("+"))


def _sent(reader: Reader, header: CheckpointHeader) -> Iterator[Task]:
    """The tasks that a checkpoint's `Send`s ask for."""
    source = header.contents.sources.get(TASKS)
    if TASKS not in (header.channel_keys or ()) or (source and not source.weight):  # an empty list weighs 0
        return
    sends = plain(reader.value(header, TASKS) or [])
    yield from _tasks_of_sends(header, sends if isinstance(sends, list) else [])


def _sent_from_outside(header: CheckpointHeader, writes: list[Write]) -> Iterator[Task]:
    """The tasks of a run that was started with `Command(goto=Send(...))`."""
    sends = [plain_item(each.item) for each in writes if (each.task_id, each.channel) == (_NO_TASK, TASKS)]
    return _tasks_of_sends(header, sends)


def _tasks_of_sends(header: CheckpointHeader, sends: list[Any]) -> Iterator[Task]:
    """A `Send` is stored as its node and its argument."""
    for number, send in enumerate(sends):
        readable = isinstance(send, list) and len(send) > 1 and isinstance(send[0], str)
        node, argument = send[:2] if readable else ("", None)
        yield Task(_task_id(header, node, "__pregel_push", str(number)), node, number, _tool_calls(argument))


def _handlers(header: CheckpointHeader, writes: list[Write]) -> Iterator[Task]:
    """The tasks that may have handled an error: that of the node's own handler, or of the graph's."""
    for write in writes:
        if write.channel == _HANDLED:
            failed = plain_item(write.item)
            trigger = ("__pregel_push", "node_error_handler", write.task_id)
            for node in (f"__error_handler__{failed}", "__default_error_handler__"):
                task_id = _task_id(header, node, *trigger, inside=f"{failed}:{write.task_id}|")
                yield Task(task_id, node, is_handler=True)


def _tool_calls(argument: Any) -> list[ToolCall]:
    """LangChain's agents send their tool node a list of calls, or one under `tool_call`."""
    calls = [argument.get("tool_call", argument)] if isinstance(argument, dict) else argument
    return [
        ToolCall(str(call.get("id")), str(call.get("name")))
        for call in (calls if isinstance(calls, list) else [])
        if isinstance(call, dict) and call.get("type") == "tool_call"
    ]


def _task_id(header: CheckpointHeader, node: str, *trigger: str, inside: str = "") -> str:
    """The id that LangGraph gives a task: a hash of its checkpoint, place, step, node and trigger.

    An error handler's place is `inside` the task that failed.
    """
    step = header.metadata_value("step")
    parts = [
        _below(header.checkpoint_ns, inside + node),
        str(step + 1 if isinstance(step, int) else 0),
        node,
        *trigger,
    ]
    checkpoint = header.thread_ts.replace("-", "") if _UUID.fullmatch(header.thread_ts) else ""
    digits = xxhash.xxh3_128_hexdigest(bytes.fromhex(checkpoint) + storable("".join(parts)).encode())
    return "-".join([digits[:8], digits[8:12], digits[12:16], digits[16:20], digits[20:]])


def find_subgraphs(reader: Reader, started: Sequence[tuple[CheckpointHeader, Task]]) -> None:
    """Fill in each task's `subgraphs`, by looking up the namespaces that LangGraph would give them.

    The first is `node:task id`, and further calls by the same task add `|1`, `|2` and so on.
    A subgraph with `checkpointer=True` has one namespace for all its calls, with no ids in it.
    """
    own = [(task, _below(header.checkpoint_ns, f"{task.node}:{task.id}")) for header, task in started]
    candidates = [*own, *((task, "|".join(node_names(name))) for task, name in own if task.node)]
    calls = 0
    while candidates:
        stored: set[int] = set()
        for batch in batches(list({lineage_of(storable(name)) for _, name in candidates}), 500):
            stored.update(
                reader.headers.filter(lineage__in=batch).values_list("lineage", flat=True).distinct()
            )
        for task, name in candidates:
            if name and lineage_of(storable(name)) in stored:
                task.subgraphs.append(name)
        calls += 1
        candidates = [(task, f"{name}|{calls}") for task, name in own if len(task.subgraphs) >= calls]


def node_names(checkpoint_ns: str) -> list[str]:
    """The nodes that lead to a namespace, outermost first."""
    return [part.partition(":")[0] for part in checkpoint_ns.split("|") if part and not part.isdigit()]


def _below(checkpoint_ns: str, part: str) -> str:
    return f"{checkpoint_ns}|{part}" if checkpoint_ns else part
