"""Keeping a subgraph at its breakpoint while the tasks beside it go on.

LangGraph takes any continuation of a step as leave to pass all of its breakpoints. Only `continue` is that.
"""

from collections.abc import Iterable, Iterator

from langgraph.pregel import Pregel

from chat.models import Run
from chat.runs import inputs
from chat.tree.askers import StoredTask, stored_tasks
from chat.tree.waiting import Waiting


def subgraphs_to_hold(graph: Pregel, waiting: Waiting, last_run: Run | None) -> list[str]:
    """The namespaces that an answer or a retry must not run. `last_run` is the latest one at this step.

    A subgraph that was cut short is stored just as one at a breakpoint is. So after a run that did not
    succeed, they are held only if the agent is known to have breakpoints in subgraphs.
    """
    cut_short = last_run and last_run.status != Run.Status.SUCCEEDED and not inputs.held(last_run)
    if cut_short and not nodes_with_inner_breakpoints(graph):
        return []
    return list(_between_steps(waiting.tasks))


def nodes_with_inner_breakpoints(graph: Pregel) -> set[str]:
    return {
        path.partition("|")[0]  # a subgraph's path is the nodes that lead to it, the outermost first
        for path, inner in graph.get_subgraphs(recurse=True)
        if isinstance(inner, Pregel) and (inner.interrupt_before_nodes or inner.interrupt_after_nodes)
    }


def _between_steps(tasks: Iterable[StoredTask]) -> Iterator[str]:
    """The subgraphs of these tasks that have a step due, of which nothing has run."""
    for stored in (each for each in tasks if not each.task.finished):
        for headers in stored.subgraphs:
            due = stored_tasks(stored.reader, headers[-1])
            if due and not any(each.writes or each.subgraphs for each in due):
                yield headers[-1].checkpoint_ns
            else:
                yield from _between_steps(due)
