"""The names of LangGraph's own channels, and the paths and ids that it gives to tasks and interrupts."""

import re
from typing import NamedTuple

import xxhash

from workflows.limits import storable

NO_TASK = "00000000-0000-0000-0000-000000000000"  # the task id of what a `Command` from outside writes
NO_WRITES = "__no_writes__"  # written by a task that finishes without any output
HANDLED_ERROR = "__error_source_node__"  # written beside an error that goes to an error handler
EDGE, JOIN = "branch:to:", "join:"  # prefixes of the channels that make a node due
DELTA_COUNTERS = "counters_since_delta_snapshot"  # the metadata key that lists a graph's `DeltaChannel`s
CANCELLED = "CancelledError("  # how the stored error of a cancelled task begins

_CONTROL_PREFIXES = ("branch:", "join:", "start:", "__pregel_")
_CONTROL_CHANNELS = ("__start__", "__input__", "__interrupt__")
_EDGE_PATH = re.compile(r"~__pregel_pull, (.+?)(?:, node_error_handler|, \d{10}|$)")
_SEND_PATH = re.compile(r"~__pregel_push, (\d{10})")
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def is_control(channel: str) -> bool:
    """Whether LangGraph only uses the channel to decide what runs next."""
    return channel in _CONTROL_CHANNELS or channel.startswith(_CONTROL_PREFIXES)


def is_routing(channel: str) -> bool:
    """Whether a channel says what runs next: LangGraph's own, and `jump_to` in LangChain's agents."""
    return is_control(channel) or channel == "jump_to"


class TaskPath(NamedTuple):
    """What the path that is stored with a task's writes says about the task."""

    node: str  # empty unless an edge led to it
    send: int | None  # the number of the `Send` that started it
    is_function: bool  # it is a function with `@task`, which that node or `Send` called


def read_path(path: str) -> TaskPath:
    edge, send = _EDGE_PATH.search(path), _SEND_PATH.search(path)
    is_function = path.startswith("~__pregel_push, ~")
    return TaskPath(edge[1] if edge else "", int(send[1]) if send else None, is_function)


class StepAddress(NamedTuple):
    """The checkpoint from which a step starts. The ids of its tasks are hashes of this."""

    namespace: str
    checkpoint_id: str
    step: int

    def edge_task_id(self, node: str, joins: list[str]) -> str:
        """`joins` are all the join channels that lead to the node, whether they were written or not."""
        return self._task_id(node, "__pregel_pull", EDGE + node, *sorted(joins))

    def send_task_id(self, node: str, number: int) -> str:
        return self._task_id(node, "__pregel_push", str(number))

    def handler_task_ids(self, failed_node: str, failed_id: str) -> dict[str, str]:
        """By node: the id of a failed task's own error handler, and that of the graph's default one."""
        trigger = ("__pregel_push", "node_error_handler", failed_id)
        return {
            node: self._task_id(node, *trigger, inside=f"{failed_node}:{failed_id}|")
            for node in (f"__error_handler__{failed_node}", "__default_error_handler__")
        }

    def _task_id(self, node: str, *trigger: str, inside: str = "") -> str:
        parts = [namespace_below(self.namespace, inside + node), str(self.step), node, *trigger]
        checkpoint = self.checkpoint_id.replace("-", "") if _UUID.fullmatch(self.checkpoint_id) else ""
        digits = xxhash.xxh3_128_hexdigest(bytes.fromhex(checkpoint) + storable("".join(parts)).encode())
        return "-".join([digits[:8], digits[8:12], digits[12:16], digits[16:20], digits[20:]])


def interrupt_id(task_namespace: str, position: int) -> str:
    """The id of the interrupt that a task raises after it has had `position` answers."""
    name = f"{task_namespace}|{position}" if position else task_namespace
    return xxhash.xxh3_128_hexdigest(storable(name).encode())


def namespace_below(namespace: str, part: str) -> str:
    return f"{namespace}|{part}" if namespace else part


def node_names(namespace: str) -> list[str]:
    """The nodes that lead to a namespace, outermost first."""
    return [part.partition(":")[0] for part in namespace.split("|") if part and not part.isdigit()]


def is_persistent_subgraph(namespace: str) -> bool:
    """Whether the subgraph was compiled with `checkpointer=True`. Any other has a task id in its name."""
    return bool(namespace) and ":" not in namespace
