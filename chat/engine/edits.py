"""Editing a hosted agent's state. The edit is a new branch, which waits to be continued."""

import dataclasses
import uuid
from typing import Any

from langgraph.constants import END, START
from langgraph.pregel import Pregel

from chat.engine import lifecycle, runs
from chat.engine.abandoning import finished_changes, give_up
from chat.engine.copying import Rewind, StepCopy
from chat.engine.errors import NotResumable
from chat.engine.preparing import start_at
from chat.engine.spec import RunKind, RunSpec
from chat.engine.threads import LockedThread, locked_thread
from chat.engine.typed_values import as_declared, restored
from chat.engine.updating import Fork, has_reducer, refusing_errors_of_the_graph
from chat.models import Run
from checkpoints.execution.nesting import StoredTask, callers_of
from checkpoints.execution.step import PendingStep
from checkpoints.internals.graphs import subgraph_at
from checkpoints.internals.names import is_routing, node_names
from checkpoints.models import CheckpointHeader
from threadfold.errors import Invalid
from workflows.models import Workflow


@dataclasses.dataclass(frozen=True)
class Edit:
    values: dict[str, Any]  # by channel, as JSON
    checkpoint_id: str | None = None  # by default the newest of the namespace
    checkpoint_ns: str = ""
    as_node: str | None = None  # its edges then decide what is due. By default, what was due stays due.
    replace: bool = False  # the values take the place of what the channels hold, and are not added to it
    keep_interrupts: bool = False  # open ones can be answered after the edit, without being asked again


def edit_state(workflow: Workflow, spec: RunSpec, edit: Edit, run_id: uuid.UUID | None = None) -> str:
    """Gives the new top-level checkpoint. `spec` names the graph, and has the settings for going on.

    The edit is recorded as a run that ends at once, so it is limited and announced as any run is.
    """
    runs.check_hosted(workflow)
    with locked_thread(workflow, spec, run_id) as thread:
        if earlier := runs.earlier_run(thread):
            return earlier.head_ts
        run = runs.admit(thread)
        base = thread.head(edit.checkpoint_id, edit.checkpoint_ns)
        graph = editable_graph(thread.graph, edit.checkpoint_ns)
        _check_names(graph, edit)
        if base and base.checkpoint_ns:
            head = _edit_subgraph(thread, graph, base, edit)
        else:
            step = thread.step(base or Fork(thread, None).write({}))
            head = _write_edit(thread, graph, step, step, edit)
        start_at(run, head, dataclasses.replace(spec, kind=RunKind.RESUME))
        run.save(force_insert=True)
        lifecycle.end(run, Run.Status.SUCCEEDED, paused=bool(thread.step(head).unfinished))
        return head.thread_ts


def editable_graph(graph: Pregel, checkpoint_ns: str) -> Pregel:
    """The graph or subgraph whose state this namespace holds. `NotResumable` says why it cannot be edited."""
    found = subgraph_at(graph, checkpoint_ns)
    if found is None:
        raise NotResumable(
            f"This state cannot be edited, because LangGraph cannot find the subgraph that "
            f"{' › '.join(node_names(checkpoint_ns))} ran. That happens when a tool calls it."
        )
    return found


def _check_names(graph: Pregel, edit: Edit) -> None:
    """LangGraph would drop a value for a channel that it does not know."""
    channels = [channel for channel in graph.channels if not is_routing(channel)]
    if unknown := [name for name in edit.values if name not in channels]:
        problem = f"The agent's state has no {unknown[0][:100]!r}. It has: {', '.join(channels)}."
        raise Invalid(problem, field="values")
    if edit.as_node not in (None, END, *graph.nodes):
        raise Invalid(f"The agent has no such node. It has: {', '.join(graph.nodes)}.", field="as_node")


def _write_edit(
    thread: LockedThread, graph: Pregel, top: PendingStep, step: PendingStep, edit: Edit
) -> CheckpointHeader:
    """`step` starts from the checkpoint that is edited, and is `top` itself or lies inside it."""
    is_new_thread = not step.header.channel_keys and not step.header.parent_ts and START in graph.nodes
    as_node = edit.as_node or (START if is_new_thread else None)
    fork = Fork(thread, step.header, graph)
    if as_node is None:
        values = _new_values(fork, fork.state, edit)
        changed = [name for name, value in values.items() if value != fork.state.get(name)]
        edited = fork.write(values, keep_due=True)
        if not step.next_checkpoint:
            _check_no_subgraph_undoes(thread, step, changed)
            StepCopy(thread, top).after_edit(step.header, edited, keep_interrupts=edit.keep_interrupts)
        return edited
    if as_node == END:
        fork = Fork(thread, give_up(thread, step, fork), graph)
        return fork.write(_new_values(fork, fork.state, edit))
    changes = finished_changes(fork, step)
    changes |= _new_values(fork, fork.state | changes, edit)
    return fork.write_as_node(as_node, changes, _triggers_of_finished_tasks(fork, step, as_node))


def _check_no_subgraph_undoes(thread: LockedThread, step: PendingStep, channels: list[str]) -> None:
    """A subgraph that has begun goes on with its own copy of the state, and returns that when it ends."""
    for stored in step.unfinished:
        for headers in stored.subgraphs if any(stored.finished_work()) else ():
            namespace = headers[0].checkpoint_ns
            inner = subgraph_at(thread.graph, namespace)
            if inner and (shared := [name for name in channels if name in inner.channels]):
                raise NotResumable(
                    f"The subgraph {stored.task.node} is under way with its own {shared[0]!r}, and would "
                    f"undo this edit. Edit its state instead, at the checkpoint_ns {namespace!r}."
                )


def _new_values(fork: Fork, state: dict[str, Any], edit: Edit) -> dict[str, Any]:
    values = {}
    for name, given in edit.values.items():
        channel = fork.graph.channels[name]
        with refusing_errors_of_the_graph():
            is_added = has_reducer(channel) and not edit.replace and not isinstance(given, list)
            value = given if is_added else restored(given, state.get(name), fork.serializer)
            value = as_declared(value, channel.ValueType, required=not has_reducer(channel))
        if not edit.replace:
            values[name] = fork.reduced(name, state, value)
        else:  # a list still goes through its reducer, since that is what turns dicts into messages
            values[name] = fork.reduced(name, {name: []}, value) if isinstance(value, list) else value
    return values


def _triggers_of_finished_tasks(fork: Fork, step: PendingStep, as_node: str) -> list[tuple[str, Any]]:
    """An edit as a node that did not finish completes its step, so the edges of the others count too."""
    if step.next_checkpoint or all(each.task.node != as_node for each in step.unfinished):
        return []
    writes = (write for each in step.tasks if each.task.finished for write in each.task.writes)
    return [
        (write.channel, fork.serializer.load(write.item))
        for write in writes
        if is_routing(write.channel) and write.channel in fork.graph.channels
    ]


def _edit_subgraph(
    thread: LockedThread, graph: Pregel, base: CheckpointHeader, edit: Edit
) -> CheckpointHeader:
    """Copy the top-level step as far as `base`, and edit the subgraph in that copy."""
    top = thread.step(thread.reader.get(str(callers_of(base).get(""))))
    copy = StepCopy(thread, top)
    head = copy.beside([Rewind(_path_to(top.tasks, base), base, base.thread_ts)])
    _write_edit(thread, graph, top, PendingStep(thread.reader, copy.headers[base.pk], ()), edit)
    return head


def _path_to(tasks: list[StoredTask], header: CheckpointHeader) -> list[StoredTask]:
    """The tasks that were running when a subgraph wrote this checkpoint, outermost first."""
    around = callers_of(header)
    for stored in tasks:
        for inner in (each for headers in stored.subgraphs for each in headers):
            if inner.pk == header.pk:
                return [stored]
            if around.get(inner.checkpoint_ns) == inner.thread_ts:
                return [stored, *_path_to(PendingStep(stored.reader, inner, ()).tasks, header)]
    raise NotResumable("This state cannot be edited, because the task that ran its subgraph is not stored.")
