"""One attempt at a run: what the graph is given, and where its events go."""

from collections.abc import Collection
from typing import Any, NamedTuple

from langgraph.checkpoint.serde.types import INTERRUPT, RESUME
from langgraph.constants import START
from langgraph.pregel import Pregel
from langgraph.types import Command, Send, StateSnapshot

from chat.engine import graphs, interrupts
from chat.engine.config import graph_config, graph_context
from chat.engine.errors import NotResumable
from chat.engine.events import Publisher
from chat.engine.failures import failed_node
from chat.engine.saver import RunStore
from chat.engine.spec import RunKind, RunSpec
from chat.live.drafts import Drafts
from chat.models import Run
from chat.models.runs import pending_step
from checkpoints.internals.graphs import allow_stateless_subgraphs
from checkpoints.internals.names import NO_TASK
from checkpoints.store.reader import Reader
from workflows.db.connections import with_db_connection

allow_stateless_subgraphs()


class Plan(NamedTuple):
    graph_input: Any
    config: Any


class Attempt:
    def __init__(self, run: Run) -> None:
        self.run, self._spec = run, (spec := RunSpec.of(run))
        self._drafts = Drafts(run)
        self._publisher = Publisher(
            run, spec.stream_modes, subgraphs=spec.subgraphs, resumable=spec.resumable
        )

    @with_db_connection
    def plan(self) -> Plan:
        """All that needs the database, which the event loop must not use."""
        return Plan(self._graph_input(), graph_config(self.run.workflow, self._spec, self.run.pk))

    def _graph_input(self) -> Any:
        """An empty `resume` goes on with a step, keeps its finished tasks' results, and answers nothing."""
        run, spec = self.run, self._spec
        if run.head_ts != run.start_ts:
            return Command(resume={})
        if spec.kind is RunKind.INPUT:
            return spec.input
        if not (spec.resume or spec.update or spec.goto):
            return Command(resume={})
        reader = Reader(run.workflow)
        step = pending_step(reader, reader.get(run.head_ts))
        answers = interrupts.unsent(step, spec.resume or {})
        is_stored = any(each.task_id == NO_TASK and each.channel != RESUME for each in step.writes)
        if is_stored and (run.restarts or spec.is_retry):
            return Command(resume=answers)  # LangGraph has kept the rest of the command with the step
        goto = [
            each if isinstance(each, str) else Send(each["node"], each.get("input")) for each in spec.goto
        ]
        update = [tuple(pair) for pair in spec.update] if isinstance(spec.update, list) else spec.update
        return Command(resume=answers, update=update, goto=goto)

    async def stream(self, plan: Plan) -> bool:
        """Run the graph, and give whether it paused."""
        run, spec, context = self.run, self._spec, graph_context(self._spec)
        user = plan.config["configurable"]["langgraph_auth_user"]
        arguments = {"config": plan.config, "context": context, "user": user}
        async with graphs.open_graph(spec.graph, run.workflow.owner_id, **arguments) as hosted:
            graph = RunStore(run, spec, hosted).graph
            came_by_itself = spec.kind is RunKind.RETRY or run.head_ts != run.start_ts
            if came_by_itself and await self._is_at_breakpoint(graph):
                return True
            events = self._publisher.astream(
                graph,
                plan.graph_input,
                plan.config,
                stream_mode=["messages", "updates"],
                context=graphs.context_for(graph.context_schema, context),
                interrupt_before=spec.interrupt_before,
                interrupt_after=spec.interrupt_after,
                # Otherwise a step could begin before its checkpoint is stored, and repeat after a stop.
                durability="sync",
            )
            paused = await self._follow(events)
        if not paused and run.head_ts == run.start_ts and not (spec.update or spec.may_be_idle):
            raise NotResumable("Nothing ran, because this agent has no node that is due here.")
        return paused

    async def _follow(self, events: Any) -> bool:
        paused = False
        try:
            async for namespace, mode, data in events:
                if mode == "updates":
                    paused = paused or (not namespace and INTERRUPT in data)
                    self._drafts.drop_ended()
                else:
                    self._drafts.add(data[0])
        except Exception as failure:
            # This is read here, because a `TimeoutError` loses its notes on the way to another thread.
            self.run.failed_node = failed_node(failure)
            raise
        self._drafts.drop_all()
        return paused

    async def _is_at_breakpoint(self, graph: Pregel) -> bool:
        """LangGraph passes the breakpoints of any checkpoint that it is told to go on from."""
        before = self._spec.interrupt_before or graph.interrupt_before_nodes
        after = self._spec.interrupt_after or graph.interrupt_after_nodes
        if not (before or after):
            return False
        place = {"thread_id": self.run.workflow.thread_id, "checkpoint_id": self.run.head_ts}
        state = await graph.aget_state({"configurable": place})
        if _has_task_of(state, before):
            return True
        if after and state.tasks and state.parent_config:
            return _has_task_of(await graph.aget_state(state.parent_config), after)
        return False

    def flush(self, *, last_time: bool) -> None:
        """Pass on what the graph has emitted. The supervising thread calls this."""
        self._publisher.flush()
        self._drafts.relay()
        self._drafts.save(last_time=last_time)

    def close(self) -> None:
        self._publisher.close()


def _has_task_of(state: StateSnapshot, nodes: Collection[str]) -> bool:
    return any(nodes == "*" or task.name in nodes for task in state.tasks if task.name != START)
