"""The checkpoint that opens a turn: the branch up to the fork, then the user's message.

It is written before the agent runs, so the message is safe whatever happens to the run. The graph
then starts from it with no input, and sees exactly this branch.
"""

import uuid
from collections import defaultdict
from datetime import UTC, datetime
from typing import Any

from langchain_core.messages import BaseMessage
from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.base.id import uuid6
from langgraph.checkpoint.serde.types import TASKS
from langgraph.pregel import Pregel

from chat.agents.history import missing_results
from chat.engine.saver import NotResumable, is_routing
from chat.messages.langchain import to_langchain
from chat.messages.message import Message, ident_of, made_id, read_item
from chat.models import MessageNode
from chat.tree.conversation import Conversation
from chat.tree.entries import Entry
from chat.tree.strands import place_of
from chat.tree.waiting import PendingStep
from checkpoints.encoding.json import json_item
from checkpoints.models import CheckpointHeader
from checkpoints.store.writer import write
from threadfold.records import Record
from threadfold.serializer import Serializer
from threadfold.values import Item, State, as_snapshot, content_of, split

_MESSAGES = "messages"


class Opening:
    def __init__(self, conversation: Conversation, graph: Pregel, run_id: uuid.UUID) -> None:
        self._conversation, self._graph, self._run_id = conversation, graph, run_id
        self._workflow = conversation.workflow
        saver: Any = graph.checkpointer
        self._serializer = Serializer(saver.serde)
        self._delta = {name for name, channel in graph.channels.items() if isinstance(channel, DeltaChannel)}

    def after(self, base: CheckpointHeader | None, message: BaseMessage | None) -> str:
        """Open a turn that follows all of `base`, and give the new checkpoint's id."""
        if base is None:
            return self._open(self.root(), {}, [], message)
        state = self._state(base)
        return self._open(base, state, self._messages(base, state), message)

    def before(self, entry: Entry, message: BaseMessage | None) -> str:
        """Open a turn that forks just before a message, wherever that lies in its checkpoint."""
        reader, node = self._conversation.reader, entry.node
        holder = reader.get(entry.thread_ts)
        state = self._state(holder)
        messages = self._messages(holder, state)
        in_state = not node.write_id and node.position >= 0
        kept = messages[: node.position if in_state else _position(entry, messages)]
        base = reader.find(entry.parent_ts) if entry.parent_ts else None
        return self._open(base, self._state(base) if base else state, kept, message)

    def root(self) -> CheckpointHeader:
        """The empty checkpoint that a first message follows, so that it can be replaced like any other."""
        return self._write(None, {})

    def at_breakpoint(self, base: CheckpointHeader, message: BaseMessage) -> str | None:
        """Add a message and keep what was to run next. `None` if that could carry out a tool call."""
        reader, state = self._conversation.reader, self._state(base)
        kept = self._messages(base, state)
        in_subgraph = reader.headers.exclude(lineage=0).filter(thread_ts__gt=base.thread_ts).exists()
        # `ToolNode` runs the calls of the last reply, whatever has been said since.
        waiting_calls = missing_results([each for _, each in kept if each.type in ("ai", "tool")])
        if in_subgraph or reader.value(base, TASKS) or waiting_calls:
            return None
        control = {c: value for c, value in reader.values(base).items() if is_routing(c)}
        state = self._with_messages({**state, **control}, [*kept, self._dumped(message)])
        schedule = {name: item for name, item in base.contents.fields.items() if name != "ts"}
        return self._write(base, state, schedule).thread_ts

    def without_step(self, base: CheckpointHeader) -> str:
        """Give up the step that starts from `base`. Its tool calls get results that say so."""
        state = self._state(base)
        kept = self._messages(base, state)
        kept += map(self._dumped, missing_results([each for _, each in kept]))
        return self._write(base, self._with_messages(state, kept)).thread_ts

    def knows_tasks(self, waiting: PendingStep) -> bool:
        """Whether the graph has the tasks that start from a checkpoint. Another graph may have written it."""
        self.check(waiting.header)
        own = {task.name for task in self._graph.get_state(self._config(waiting.header)).tasks}
        return all(
            each.task.node in own for each in waiting.tasks if each.task.interrupts or not each.task.finished
        )

    def check_state(self, header: CheckpointHeader) -> None:
        """`NotResumable` unless a turn could follow this checkpoint."""
        self._messages(header, self._state(header))

    def check(self, header: CheckpointHeader) -> None:
        """LangGraph's next id must sort after this one, and after the workflow's newest."""
        try:
            uuid.UUID(header.thread_ts)
        except ValueError:
            raise NotResumable(
                f"Checkpoint {header.thread_ts} cannot be continued: its id is not a UUID."
            ) from None
        if self._workflow.newest_ts >= str(uuid6()):
            raise NotResumable(
                f"Checkpoint {self._workflow.newest_ts} cannot be followed: its id is in the future."
            )
        if self._workflow.message_channel not in ("", _MESSAGES):
            raise NotResumable(
                f"This conversation is in {self._workflow.message_channel!r}, and the agent reads 'messages'."
            )
        if lacking := set(header.delta_channels()) - self._delta:
            raise NotResumable(
                f"This conversation keeps {min(lacking)!r} in a DeltaChannel, and the agent does not."
            )

    def _state(self, header: CheckpointHeader) -> State:
        """The state without what was to run next. It is loaded here, so that a misfit shows now."""
        self.check(header)
        state = {
            c: value for c, value in self._conversation.reader.values(header).items() if not is_routing(c)
        }
        if state and _MESSAGES not in state and not self._workflow.message_channel:
            raise NotResumable(
                f"This state has no 'messages' for the agent to read, only: {', '.join(state)[:200]}."
            )
        for channel in state.keys() & self._graph.channels.keys():
            if channel != _MESSAGES:
                self._serializer.load_value(state[channel])
            if channel not in self._delta:
                state[channel] = content_of(state[channel])
        if in_writes := header.delta_channels():
            values = self._graph.get_state(self._config(header)).values
            state.update(
                {c: as_snapshot(split(values[c], self._serializer.dump)) for c in in_writes if c in values}
            )
        return state

    def _config(self, header: CheckpointHeader) -> Any:
        return {"configurable": {"thread_id": self._workflow.thread_id, "checkpoint_id": header.thread_ts}}

    def _messages(self, header: CheckpointHeader, state: State) -> list[tuple[Item, BaseMessage]]:
        items = content_of(state.get(_MESSAGES, []))
        if not isinstance(items, list):
            raise NotResumable("The state's 'messages' is not a list that the server can read.")
        messages = [(item, self._serializer.load(item)) for item in items]
        ids = [each.id if isinstance(each, BaseMessage) else None for _, each in messages]
        # A `DeltaChannel` gives a message that was written without an id another at each rebuild.
        rebuilt = _MESSAGES in header.delta_channels()
        if all(ids) and not rebuilt:
            return messages
        nodes = self._nodes(header)
        placed = {node.ident for node in nodes}
        made_ids = _made_ids(nodes, ids)
        for position, own_id in reversed(list(enumerate(ids))):
            if own_id and (not rebuilt or ident_of(own_id) in placed):
                continue
            read = read_item(items[position])
            if read is None:
                raise NotResumable(f"Item {position} of the state's 'messages' is not a message.")
            # Each takes the id that it has been shown under.
            shown = made_ids[read.digest].pop() if made_ids[read.digest] else None
            if own_id:
                named = messages[position][1].model_copy(update={"id": shown or own_id})
            else:
                named = _as_langchain(read, read.id or shown or str(uuid.uuid4()), position)
            messages[position] = self._dumped(named)
        return messages

    def _nodes(self, header: CheckpointHeader) -> list[MessageNode]:
        tip = self._conversation.tip(header.thread_ts)
        return self._conversation.strands.nodes(place_of(tip)) if tip else []

    def _open(
        self,
        base: CheckpointHeader | None,
        state: State,
        kept: list[tuple[Item, BaseMessage]],
        message: BaseMessage | None,
    ) -> str:
        if message is None and not kept:
            raise NotResumable("There is no earlier message for the agent to answer.")
        # In a checkpoint of their own, so that the user's message is the first that its checkpoint adds.
        if results := missing_results([each for _, each in kept]):
            kept += map(self._dumped, results)
            base = self._write(base, self._with_messages(state, kept))
        if message:
            kept.append(self._dumped(message))
        return self._write(base, self._with_messages(state, kept)).thread_ts

    def _with_messages(self, state: State, messages: list[tuple[Item, BaseMessage]]) -> State:
        items = [item for item, _ in messages]
        return {**state, _MESSAGES: as_snapshot(items) if _MESSAGES in self._delta else items}

    def _dumped(self, message: BaseMessage) -> tuple[Item, BaseMessage]:
        return self._serializer.dump(message), message

    def _write(
        self, parent: CheckpointHeader | None, state: State, fields: dict[str, Item] | None = None
    ) -> CheckpointHeader:
        step = parent.metadata_value("step") if parent else None
        record = whole_record(
            self._workflow.thread_id, str(uuid6()), parent.thread_ts if parent else None, state
        )
        record.fields.update(fields or {})
        record.metadata.update(
            step=json_item(step + 1 if type(step) is int else -1), run_id=json_item(str(self._run_id))
        )
        return write(self._workflow.owner_id, record, create=False)


def _made_ids(nodes: list[MessageNode], taken: list[str | None]) -> dict[int, list[str]]:
    """By digest, oldest first: the ids of a branch's messages, but for those that are `taken`."""
    idents, ids = {ident_of(each) for each in taken if each}, defaultdict(list)
    for node in nodes:
        if node.ident not in idents:
            ids[node.digest].append(made_id(node.ident))
    return ids


def _as_langchain(message: Message, message_id: str, position: int) -> BaseMessage:
    try:
        return to_langchain(message, message_id)
    except ValueError:
        raise NotResumable(f"Item {position} of the state's 'messages' does not suit LangChain.") from None


def _position(entry: Entry, messages: list[tuple[Item, BaseMessage]]) -> int:
    for position, (_, message) in reversed(list(enumerate(messages))):
        if message.id == entry.id:
            return position
    raise NotResumable("No checkpoint holds the state just before this message.")


def whole_record(
    thread_id: str, thread_ts: str, parent_ts: str | None, state: State, step: int = -1
) -> Record:
    """A checkpoint that any graph can continue, with nothing left to run."""
    fields = {
        "v": 4,
        "ts": datetime.now(UTC).isoformat(),
        "channel_versions": dict.fromkeys(state, 1),
        "versions_seen": {},
        "updated_channels": None,
    }
    metadata = {"source": "update", "step": step, "parents": {}}
    items = ({key: json_item(value) for key, value in each.items()} for each in (fields, metadata))
    return Record(thread_id, "", thread_ts, parent_ts, next(items), next(items), state)
