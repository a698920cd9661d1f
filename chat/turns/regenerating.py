"""Regenerating a reply. Only the task that wrote it runs again, and then whatever follows that task."""

from langgraph.constants import START
from langgraph.pregel import Pregel

from chat.engine.copying import Rewind, StepCopy
from chat.engine.errors import WouldRepeat
from chat.engine.repeats import Repeat
from chat.engine.threads import LockedThread
from chat.messages.message import Message, read_write
from chat.tree.entries import Entry
from chat.turns import opening
from chat.turns.history import MESSAGES, chat_fork
from checkpoints.execution.nesting import StoredTask, is_next_step, stored_tasks
from checkpoints.internals.graphs import is_create_agent_model, subgraph_at
from checkpoints.models import CheckpointHeader


def before_reply(thread: LockedThread, reply: Entry) -> CheckpointHeader:
    """A new checkpoint from which the graph writes another reply in the place of this one."""
    holder = thread.reader.get(reply.thread_ts)
    a_graph_wrote_it = holder.metadata_value("source") == "loop"
    parent = thread.reader.find(reply.parent_ts) if reply.parent_ts else None
    step = parent and thread.step(parent)
    path = _path_to_writer(thread, step.tasks, reply) if step and is_next_step(step.header, holder) else []
    if not (step and path) or any(each.task.node not in thread.graph.nodes for each in step.tasks):
        if a_graph_wrote_it and not _begins_with_its_reply(thread.graph):
            _refuse_unless_asked(thread, [Repeat(START, "the whole turn")])
        return opening.before(thread, reply, None)
    chat_fork(thread, step.header)  # refuses a state that this agent cannot read
    writer = path[-1]
    _refuse_unless_asked(thread, _other_work(writer))
    return StepCopy(thread, step).beside([Rewind(path, writer.header, writer.header.thread_ts)])


def _begins_with_its_reply(graph: Pregel) -> bool:
    """Whether starting the graph again repeats nothing but the node that replies."""
    nodes = graph.nodes.keys() - {START}
    return len(nodes) == 1 or ("model" in nodes and is_create_agent_model(graph, "model"))


def _refuse_unless_asked(thread: LockedThread, repeats: list[Repeat]) -> None:
    if repeats and not thread.spec.repeat:
        raise WouldRepeat([each.as_json() for each in repeats])


def _path_to_writer(thread: LockedThread, tasks: list[StoredTask], reply: Entry) -> list[StoredTask]:
    """The first of these tasks that wrote the reply, and the tasks inside it that did, outermost first."""
    for stored in tasks:
        graph = subgraph_at(thread.graph, stored.header.checkpoint_ns)
        is_known = graph is not None and stored.task.node in graph.nodes and not stored.task.is_function
        if is_known and any(each.digest == reply.node.digest for each in _written(stored)):
            return [stored, *_path_to_writer(thread, list(stored.inner_tasks()), reply)]
    return []


def _written(stored: StoredTask) -> list[Message]:
    writes = (write for write in stored.task.writes if write.channel == MESSAGES)
    return [message for write in writes for message in read_write(write.item) if message]


def _other_work(writer: StoredTask) -> list[Repeat]:
    """What else that task is known to have done: calls of tools, or of functions with `@task`."""
    node, messages = writer.task.node, _written(writer)
    turn_start = max((n for n, each in enumerate(messages) if each.type == "user"), default=0)
    messages += [each for inner in writer.inner_tasks() for each in _written(inner)]
    tools = dict.fromkeys(each.name or node for each in messages[turn_start:] if each.type == "tool")
    siblings = stored_tasks(writer.reader, writer.header)
    has_functions = any(each.task.is_function and each.task.node == node for each in siblings)
    return [Repeat(node, name) for name in ([*tools, node] if has_functions else tools)]
