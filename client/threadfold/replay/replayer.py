"""Finding each stored run of the named nodes, and running it again."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import merge_configs
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple
from langgraph.checkpoint.serde.types import ERROR, INTERRUPT, RESUME
from langgraph.errors import ParentCommand
from langgraph.types import Command, PregelTask

from threadfold.errors import Invalid, NotFound
from threadfold.replay.results import Difference, Report, Result, node_path
from threadfold.replay.sandbox import Sandbox, with_one_node
from threadfold.replay.threads import NO_TASK, Caller, Entry, Thread, namespace_of
from threadfold.replay.writes import JOIN, Comparison, TaskWrites

_NOT_OF_NODES = {"__return__", "__answer__"}  # a `@task`'s result, and Threadfold's record of an answer


class _Run(NamedTuple):
    """A task that starts from a stored checkpoint."""

    saved: CheckpointTuple
    task: PregelTask
    stored: TaskWrites
    comparison: Comparison


class Replayer:
    def __init__(
        self, graph: Any, nodes: Iterable[str], context: Any, config: RunnableConfig | None, *, is_async: bool
    ) -> None:
        if not isinstance(getattr(graph, "checkpointer", None), BaseCheckpointSaver):
            raise Invalid("Compile the graph with the checkpointer that has the threads.")
        self._root, self._saver, self._call = graph, graph.checkpointer, Caller(is_async)
        self._graphs = {"": graph, **dict(graph.get_subgraphs(recurse=True))}
        self._names = _listed(nodes)
        self._context, self._config = context, merge_configs(graph.config, config)
        self._thread = Thread()

    async def replay(self, thread_ids: Iterable[str]) -> Report:
        thread_ids = _listed(thread_ids)
        await self._check(thread_ids)
        results = []
        for thread_id in thread_ids:
            self._thread = await Thread.read(self._call, self._saver, thread_id)
            for entry in self._thread.entries:
                results += await self._replay_step(entry)
            results += self._missing(self._thread)
        return Report(results, _not_among(self._names, results))

    async def _check(self, thread_ids: list[str]) -> None:
        """Refuse a misspelt name before any node runs. One that the graph lacks may be a missing node's."""
        known = [(path, node) for path, graph in self._graphs.items() for node in graph.nodes]
        unknown = [name for name in self._names if not any(_is_named(name, *each) for each in known)]
        for thread_id in thread_ids:
            if not await self._call(self._saver, "get_tuple", {"configurable": {"thread_id": thread_id}}):
                raise NotFound(f"The graph's checkpointer has no thread {thread_id!r}.")
            if unknown:
                thread = await Thread.read(self._call, self._saver, thread_id)
                unknown = _not_among(unknown, self._missing(thread))
        if unknown:
            names = (f"{path}|{node}".lstrip("|") for path, node in known if not node.startswith("__"))
            raise Invalid(f"The graph has no node {unknown[0]!r}. It has: {', '.join(names)}.")

    def _missing(self, thread: Thread) -> list[Result]:
        return [
            _result(entry.config, node, "missing")
            for entry in thread.waiting_at()
            if (graph := self._graph_of(entry.checkpoint_ns))
            for node in entry.due
            if node not in graph.nodes
        ]

    async def _replay_step(self, entry: Entry) -> list[Result]:
        graph = self._graph_of(entry.checkpoint_ns)
        # Only the graph can say what is due in an `@entrypoint`, or in a checkpoint of an old version.
        nodes = [node for node in graph.nodes if node in entry.due or not entry.due] if graph else []
        named = [n for n in nodes if any(_is_named(name, entry.checkpoint_ns, n) for name in self._names)]
        if not named:
            return []
        saved = await self._call(self._saver, "get_tuple", entry.config)
        try:
            runs = await self._runs(saved, named)
        except Exception as error:  # as when the new schema refuses the state
            return [_result(entry.config, node, "raised", error=error) for node in named if node in entry.due]
        return [result for run in runs if (result := await self._replay_run(run))]

    async def _runs(self, saved: CheckpointTuple, nodes: list[str]) -> list[_Run]:
        """The tasks of these nodes that the new graph starts from a checkpoint."""
        sandbox = Sandbox(self._saver)
        config = sandbox.add(saved, namespace_of(saved))
        state = await self._call(self._root.copy({"checkpointer": sandbox}), "get_state", config)
        comparison, runs = Comparison(state.values), []
        followed_by = self._thread.followed_by[saved.checkpoint["id"]]
        for task in (each for each in state.tasks if each.name in nodes):
            stored = TaskWrites(saved.pending_writes, self._stored_id(saved, task, state.tasks))
            if stored.answers and "loop" in followed_by and not (stored.outputs or stored.error):
                stored.interrupts = []  # it took its answer, and then wrote nothing
            # `update_state` writes under the id of the task in whose place it acts.
            if not (stored.outputs and "update" in followed_by and "loop" not in followed_by):
                runs.append(_Run(saved, task, stored, comparison))
        return runs

    def _stored_id(self, saved: CheckpointTuple, task: PregelTask, tasks: Iterable[PregelTask]) -> str:
        """A task's id depends on the joins that lead to its node, and those may have changed."""
        writes = saved.pending_writes or []
        writers = {writer for writer, *_ in writes} - {
            w for w, channel, _ in writes if channel in _NOT_OF_NODES
        }
        old_joins, new_joins = (
            {
                channel
                for channel in channels
                if channel.startswith(JOIN) and channel.endswith(f":{task.name}")
            }
            for channels in (
                saved.checkpoint["channel_versions"],
                self._graph_of(namespace_of(saved)).channels,
            )
        )
        has_ended = "loop" in self._thread.followed_by[saved.checkpoint["id"]]
        has_halted = any(channel in (ERROR, INTERRUPT) for _, channel, _ in writes)
        if task.id in writers or old_joins == new_joins or not (has_ended or has_halted):
            return task.id
        unclaimed = writers - {NO_TASK, *(each.id for each in tasks)}
        if len(unclaimed) > 1:
            raise Invalid(
                f"The joins that lead to {task.name} have changed, so its stored writes cannot be found."
            )
        return unclaimed.pop() if unclaimed else task.id

    async def _replay_run(self, run: _Run) -> Result | None:
        """`None` if the task never ran."""
        outer = await self._caller_with_its_command(run)
        if not (run.stored.has_run or outer):
            return None
        try:
            differences = await self._differences(run, outer)
        except Exception as error:
            return _result(run.saved.config, run.task.name, "raised", error=error)
        outcome = "changed" if differences else "same"
        return _result(run.saved.config, run.task.name, outcome, differences=differences)

    async def _caller_with_its_command(self, run: _Run) -> _Run | None:
        """If a task left its subgraph by a `Command` to the parent: the caller, which has the writes."""
        if run.stored.outputs or run.stored.error or self._thread.followed_by[run.saved.checkpoint["id"]]:
            return None
        outer_ns, _, caller = namespace_of(run.saved).rpartition("|")
        if not caller or not (checkpoint_id := run.saved.metadata.get("parents", {}).get(outer_ns)):
            return None
        place = {
            **run.saved.config["configurable"],
            "checkpoint_ns": outer_ns,
            "checkpoint_id": checkpoint_id,
        }
        saved = await self._call(self._saver, "get_tuple", {"configurable": place})
        node, _, task_id = caller.partition(":")
        runs = await self._runs(saved, [node]) if saved else []
        return next((each for each in runs if task_id in ("", each.task.id) and each.stored.outputs), None)

    async def _differences(self, run: _Run, outer: _Run | None) -> dict[str, Difference]:
        try:
            replayed = await self._run_again(run)
        except ParentCommand as leaving:
            command = Command(update=leaving.args[0].update, goto=leaving.args[0].goto)
            if outer:
                return outer.comparison.differences(outer.stored, await self._run_again(outer, command))
            replayed = TaskWrites([("", Command.PARENT, command)], "")
        return run.comparison.differences(run.stored, replayed)

    async def _run_again(self, run: _Run, output: Command | None = None) -> TaskWrites:
        """Run one task in a sandbox, as a task of a top-level graph, with the answers that it was given."""
        saved, name, own = run.saved, run.task.name, self._graph_of(namespace_of(run.saved))
        send = run.task.path[1] if isinstance(run.task.path[1], int) else None
        sandbox = Sandbox(self._saver)
        start = sandbox.add(saved, "", keep_send=lambda number: number == send)
        graph = with_one_node(
            own,
            name,
            is_sent=send is not None,
            output=output,
            checkpointer=sandbox,
            store=own.store or self._root.store,
            context_schema=self._root.context_schema or own.context_schema,
        )
        [task_id] = [
            each.id for each in (await self._call(graph, "get_state", start)).tasks if each.name == name
        ]
        for writer, channel, value in saved.pending_writes or ():  # a function with `@task` has its own
            if channel == RESUME and writer != NO_TASK:
                sandbox.put_writes(
                    start, [(RESUME, value)], task_id if writer == run.stored.task_id else writer
                )

        config = merge_configs(
            self._config, {"configurable": {"thread_id": start["configurable"]["thread_id"]}}
        )
        answers = [] if output else self._answers_in_subgraphs(run)
        command: Command[Any] | None = None
        while True:  # a subgraph that the node runs may pause, at an interrupt or at a breakpoint
            stored_before = sandbox.checkpoints
            state = await self._call(graph, "invoke", command, config, context=self._context)
            writes = sandbox.writes_of(start, task_id)
            asked = state.get(INTERRUPT, []) if isinstance(state, dict) else []
            if writes.outputs or not (answers if asked else sandbox.checkpoints > stored_before):
                return writes
            command = Command(resume={asked[0].id: _take_answer(answers, asked[0], run)}) if asked else None

    def _answers_in_subgraphs(self, run: _Run) -> list[tuple[list[Any], Any]]:
        own = f"{namespace_of(run.saved)}|{run.task.name}:{run.task.id}".lstrip("|")
        without_ids = "|".join([*node_path(own), ""])
        if any(f"{entry.checkpoint_ns}|".startswith(without_ids) for entry in self._thread.entries):
            raise Invalid(
                f"{run.task.name} runs a subgraph with checkpointer=True, which remembers its earlier calls. "
                "Name the nodes inside it."
            )
        inner = (entry for entry in self._thread.entries if entry.checkpoint_ns.startswith(own))
        return [answer for entry in inner for answer in entry.answers]

    def _graph_of(self, checkpoint_ns: str) -> Any:
        """`None` for a subgraph that LangGraph cannot find, such as one that a tool calls."""
        return self._graphs.get("|".join(node_path(checkpoint_ns)))


def _take_answer(answers: list[tuple[list[Any], Any]], asked: Any, run: _Run) -> Any:
    """The first answer to the same question, as tasks side by side may ask in any order; else the first."""
    plain = run.comparison.plain
    same = (n for n, (questions, _) in enumerate(answers) if plain(asked) in plain(questions))
    return answers.pop(next(same, 0))[1]


def _is_named(name: str, checkpoint_ns: str, node: str) -> bool:
    return name.replace(":", "|") in (node, "|".join([*node_path(checkpoint_ns), node]))


def _not_among(names: list[str], results: list[Result]) -> list[str]:
    return [name for name in names if not any(_is_named(name, r.checkpoint_ns, r.node) for r in results)]


def _result(config: RunnableConfig, node: str, outcome: Any, **more: Any) -> Result:
    place = config["configurable"]
    return Result(
        place["thread_id"], place.get("checkpoint_ns", ""), place["checkpoint_id"], node, outcome, **more
    )


def _listed(names: Iterable[Any]) -> list[str]:
    return [names] if isinstance(names, str) else list(dict.fromkeys(map(str, names)))
