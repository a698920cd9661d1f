"""The tasks that start from a checkpoint, and what their pending writes say about them.

A checkpoint's pending writes belong to these tasks, and so to the step after it. A task that is still
running has no writes yet, so the tasks that are due are also worked out from the checkpoint itself.
"""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from langgraph.checkpoint.serde.types import ERROR, INTERRUPT, RESUME, TASKS

from checkpoints.encoding.json import is_unreadable, plain, plain_item
from checkpoints.internals.names import CANCELLED, EDGE, HANDLED_ERROR, JOIN, NO_TASK, StepAddress, read_path
from checkpoints.models import CheckpointHeader
from checkpoints.store.reader import Reader
from threadfold.records import Write
from threadfold.values import NONE

ANSWER = "__answer__"  # the channel of a write that records how an interrupt was answered
NOT_OUTPUT = {ERROR, INTERRUPT, RESUME, HANDLED_ERROR}


class ToolCall(NamedTuple):
    id: str
    name: str
    args: Any = None


@dataclass
class Task:
    id: str
    node: str  # empty if nothing that is stored names it
    send: int | None = None  # the number of the `Send` that started it
    argument: Any = None  # of that `Send`
    is_function: bool = False  # it is a function with `@task`, which `node` called
    handles: str | None = None  # of an error handler: the id of the task that failed
    writes: list[Write] = field(default_factory=list, repr=False)
    finished: bool = False
    handled: bool = False  # it failed, and an error handler took its place
    # A task keeps its error and its interrupts when it is run again and finishes.
    error: str | None = None
    was_cut_short: bool = False  # it raised an error, or was cancelled
    interrupts: list[dict[str, Any]] = field(default_factory=list)  # each is {id, value}
    subgraphs: list[str] = field(default_factory=list)  # see `nesting.find_subgraphs`

    @property
    def is_handler(self) -> bool:
        return self.handles is not None

    @property
    def calls(self) -> list[ToolCall]:
        """LangChain's agents send their tool node a list of calls, or one under `tool_call`."""
        sent = self.argument
        calls = [sent.get("tool_call", sent)] if isinstance(sent, dict) else sent
        return [
            ToolCall(str(call.get("id")), str(call.get("name")), call.get("args"))
            for call in (calls if isinstance(calls, list) else [])
            if isinstance(call, dict) and call.get("type") == "tool_call"
        ]

    @property
    def label(self) -> str:
        """Such as `tools: write_file`."""
        node = self.node or "unnamed node"
        return f"{node}: {', '.join(call.name for call in self.calls)}" if self.calls else node

    def note(self, write: Write) -> None:
        """Take in one of its pending writes."""
        self.writes.append(write)
        if write.channel == ERROR:
            self.error, self.was_cut_short = error_message(write), True
        elif write.channel == INTERRUPT:
            data = plain_item(write.item)
            self.interrupts += map(_interrupt, data if isinstance(data, list) else [data])
        self.handled |= write.channel == HANDLED_ERROR
        self.finished |= write.channel not in NOT_OUTPUT


def tasks_from(reader: Reader, header: CheckpointHeader, writes: Iterable[Write] | None = None) -> list[Task]:
    """The tasks that start from a checkpoint. Pass its `writes` if you have read them already."""
    pending = list(reader.writes([header])[header.pk] if writes is None else writes)
    due = due_tasks(reader, header, pending)
    written = tasks_that_wrote(pending, [*due, *_handlers(header, pending)])
    # The id of a due task is wrong if its node has a join that was never written, so compare nodes.
    begun = {(task.node, task.send) for task in written if not task.is_function}
    return written + [task for task in due if (task.node, task.send) not in begun]


def tasks_that_wrote(writes: Iterable[Write], expected: Collection[Task] = ()) -> list[Task]:
    """The tasks that made these writes. One that is not `expected` is known only by its path."""
    by_id = {task.id: task for task in expected}
    by_send = {task.send: task for task in expected if task.send is not None}
    tasks: dict[str, Task] = {}
    for write in writes:
        if write.task_id == NO_TASK or write.channel == ANSWER:
            continue
        if write.task_id not in tasks:
            tasks[write.task_id] = by_id.get(write.task_id) or _task_by_path(write, by_send)
        tasks[write.task_id].note(write)
    return list(tasks.values())


def due_tasks(
    reader: Reader, header: CheckpointHeader, writes: Iterable[Write], channels: Collection[str] = ()
) -> list[Task]:
    """The tasks that LangGraph starts from a checkpoint. Pass the graph's `channels` if you have a graph."""
    address = _address(header)
    joins = {channel for channel in (*(header.channel_keys or ()), *channels) if channel.startswith(JOIN)}
    from_outside = [write for write in writes if write.task_id == NO_TASK]  # as by `Command(goto=…)`
    triggers = [*_ready_triggers(reader, header), *(w.channel for w in from_outside if w.channel != TASKS)]
    nodes = (channel.rpartition(":")[2] for channel in triggers if channel.startswith((EDGE, JOIN)))
    tasks = [
        Task(address.edge_task_id(node, [join for join in joins if join.endswith(f":{node}")]), node)
        for node in dict.fromkeys(nodes)
    ]
    sends = [plain_item(write.item) for write in from_outside if write.channel == TASKS]
    for number, send in enumerate(sends or _sends(reader, header)):
        readable = isinstance(send, list) and len(send) > 1 and isinstance(send[0], str)
        node, argument = send[:2] if readable else ("", None)
        tasks.append(Task(address.send_task_id(node, number), node, number, argument))
    return tasks


def with_handled_errors_settled(tasks: list[Task], writes: Iterable[Write]) -> list[Write]:
    """The writes, with each finished error handler's output given to the task that failed.

    LangGraph would run such a handler again when the step is resumed.
    """
    failed = {task.id: task.handles for task in tasks if task.handles and task.finished}
    replaced = set(failed.values())
    return [
        write._replace(task_id=failed.get(write.task_id, write.task_id))
        for write in writes
        if write.task_id not in replaced
    ]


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
    return None if message.startswith(CANCELLED) else message


def checkpoint_field(header: CheckpointHeader, name: str, kind: type) -> Any:
    """A field of LangGraph's checkpoint, or an empty `kind` if the writer sent anything else."""
    value = plain_item(header.contents.fields.get(name, NONE))
    return value if isinstance(value, kind) else kind()


def has_all_inputs(trigger: str, value: Any) -> bool:
    """Whether a trigger channel waits for no further node. `join:a+b:c` holds those that have run."""
    if not trigger.startswith(JOIN):
        return True
    seen = value[0] if _is_deferred(value) else value
    return isinstance(seen, list) and all(node in seen for node in trigger.split(":")[1].split("+"))


def _is_deferred(value: Any) -> bool:
    """A deferred node's trigger holds its usual value, and whether the rest of the graph has finished."""
    return isinstance(value, list) and len(value) == 2 and isinstance(value[1], bool)


def _ready_triggers(reader: Reader, header: CheckpointHeader) -> list[str]:
    """An edit or a fork does not list the channels that became ready, so their values have to tell."""
    if updated := checkpoint_field(header, "updated_channels", list):
        return [channel for channel in updated if isinstance(channel, str)]
    triggers = [channel for channel in header.channel_keys or () if channel.startswith((EDGE, JOIN))]
    values = {channel: plain(value) for channel, value in reader.values(header, triggers).items()}
    return [
        channel
        for channel, value in values.items()
        if has_all_inputs(channel, value) and (not _is_deferred(value) or value[1])
    ]


def _sends(reader: Reader, header: CheckpointHeader) -> list[Any]:
    """A checkpoint's `Send`s, each as its node and its argument."""
    source = header.contents.sources.get(TASKS)
    if TASKS not in (header.channel_keys or ()) or (source and not source.weight):  # an empty list weighs 0
        return []
    sends = plain(reader.value(header, TASKS) or [])
    return sends if isinstance(sends, list) else []


def _handlers(header: CheckpointHeader, writes: list[Write]) -> Iterator[Task]:
    """The tasks that may have handled an error."""
    for write in writes:
        if write.channel == HANDLED_ERROR:
            ids = _address(header).handler_task_ids(str(plain_item(write.item)), write.task_id)
            yield from (Task(task_id, node, handles=write.task_id) for node, task_id in ids.items())


def _task_by_path(write: Write, by_send: dict[int, Task]) -> Task:
    path = read_path(write.task_path)
    sent = None if path.send is None else by_send.get(path.send)
    if sent and not path.is_function:
        return Task(write.task_id, sent.node, sent.send, sent.argument)
    return Task(write.task_id, sent.node if sent else path.node, is_function=path.is_function)


def _interrupt(data: Any) -> dict[str, Any]:
    if isinstance(data, dict) and "value" in data:
        return {"id": data.get("id"), "value": data["value"]}
    return {"id": None, "value": data}


def _address(header: CheckpointHeader) -> StepAddress:
    step = header.metadata_value("step")
    return StepAddress(header.checkpoint_ns, header.thread_ts, step + 1 if isinstance(step, int) else 0)
