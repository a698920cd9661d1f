"""What a restart must know and the checkpoints do not say: the tools in flight, and the answers used.

A task is noted before it may call a tool, and the note goes in the transaction that stores its result.
So a process can die at any moment, and a tool that may have run has either a result or a note.
"""

from collections.abc import Sequence
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langgraph.checkpoint.serde.types import ERROR, RESUME

from chat.engine import lease
from chat.models import Run
from threadfold.records import Write
from workflows.db import connections
from workflows.limits import storable
from workflows.models import Workflow


class ToolWatch(BaseCallbackHandler):
    """LangChain waits for each callback. One that raises keeps the tool from starting."""

    raise_error = True
    ignore_llm = ignore_chat_model = True

    def __init__(self, run: Run) -> None:
        self._run = run

    def on_tool_start(self, serialized: dict[str, Any], input_str: str, **call: Any) -> None:
        _note_tools(self._run, _task(call), [serialized["name"]])

    def on_chain_start(self, serialized: dict[str, Any], inputs: Any, **call: Any) -> None:
        """A node that is handed a model's calls may carry them out itself, with no LangChain tool."""
        if call.get("name") != (call.get("metadata") or {}).get("langgraph_node"):
            return
        messages = inputs.get("messages") if isinstance(inputs, dict) else getattr(inputs, "messages", None)
        if isinstance(messages, list) and messages and (calls := getattr(messages[-1], "tool_calls", None)):
            _note_tools(self._run, _task(call), [each["name"] for each in calls])


def _task(call: dict[str, Any]) -> str:
    """The task's namespace: its node and id, after those of the tasks around it."""
    return str((call.get("metadata") or {}).get("langgraph_checkpoint_ns", ""))


@connections.with_db_connection
def _note_tools(run: Run, task: str, names: list[str]) -> None:
    with connections.write_transaction():
        Workflow.objects.locked(run.workflow_id)
        in_flight = lease.held(run).values_list("tools_in_flight", flat=True).first()
        if in_flight is None:
            raise lease.RunEnded
        in_flight[task] = sorted({*in_flight.get(task, ()), *(storable(name) for name in names)})
        lease.held(run).update(tools_in_flight=in_flight)


def note_writes(run: Run, writes: Sequence[Write]) -> None:
    """Call it in the transaction that stores a task's writes, with the workflow locked."""
    channels = {write.channel for write in writes}
    if not writes or ERROR in channels:  # LangGraph would run a failed task again
        return
    row = lease.held(run).only("tools_in_flight", "answers_used").get()
    left = {task: names for task, names in row.tools_in_flight.items() if writes[0].task_id not in task}
    if left != row.tools_in_flight or RESUME in channels:
        lease.held(run).update(tools_in_flight=left, answers_used=row.answers_used + int(RESUME in channels))
