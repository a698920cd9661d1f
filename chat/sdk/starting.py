"""Turning a client's request for a run into the engine's description of one, and starting it."""

import uuid
from dataclasses import replace
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator

from chat.engine import runs
from chat.engine.config import check_config
from chat.engine.errors import WouldRepeat
from chat.engine.payloads import as_json
from chat.engine.spec import RunKind, RunSpec, Strategy
from chat.models import Assistant, Run, TemporaryThread
from chat.sdk import assistants, threads
from chat.sdk.base import Body, Call, NotSupported, Object, as_id
from chat.sdk.states import AtCheckpoint
from chat.turns.request import check_json, check_length
from threadfold.errors import Invalid, NotFound, ThreadfoldError
from workflows.db.connections import write_transaction
from workflows.models import Workflow

OneOrMany = BeforeValidator(lambda given: given if isinstance(given, list) else [given])
Mode = Literal[
    "values",
    "updates",
    "messages",
    "messages-tuple",
    "custom",
    "events",
    "tasks",
    "checkpoints",
    "debug",
    "tools",
]
Nodes = list[str] | Literal["*"] | None


class Send(Body):
    node: str
    input: Any = None


class Command(Body):
    resume: Any = None
    update: Object | list[tuple[str, Any]] | None = None
    goto: Annotated[list[str | Send], OneOrMany] = []


class NewRun(AtCheckpoint):
    assistant_id: str
    input: Any = None
    command: Command = Command()
    config: Object = {}
    context: Object = {}
    metadata: Object = {}
    interrupt_before: Nodes = None
    interrupt_after: Nodes = None
    # The engine always stores each step, which is at least as durable as either of these asks.
    durability: Literal["sync", "async", "exit"] | None = None
    checkpoint_during: bool = True
    stream_mode: Annotated[list[Mode], OneOrMany] = ["values"]
    stream_subgraphs: bool = False
    stream_resumable: bool = False
    multitask_strategy: Literal["enqueue", "reject", "interrupt", "rollback"] = "enqueue"
    if_not_exists: Literal["reject", "create"] = "reject"
    on_disconnect: Literal["continue", "cancel"] = "continue"
    on_completion: Literal["delete", "keep"] = "delete"
    strict_resume: bool = True  # every resume is strict here


class Options(Body):
    repeat: bool = False


def start(call: Call, thread_id: str | None, asked: NewRun) -> Run:
    if asked.multitask_strategy == "rollback":
        raise NotSupported("the strategy `rollback`", "Use `interrupt`, which keeps the stopped run's steps.")
    assistant, run_id = assistants.find_to_run(call, asked.assistant_id), uuid.uuid4()
    wanted = _authorize(call, thread_id, assistant, run_id, asked)
    spec = _spec(call, assistant, asked)
    workflow, is_new = _thread(call, thread_id, asked, wanted)
    try:
        checkpoint_id, namespace = asked.place(workflow)
        if namespace:
            instead = "Call update_state at that checkpoint, and run from the one that it returns."
            raise NotSupported("a run from a subgraph's checkpoint", instead)
        ids = {"graph_id": spec.graph, "assistant_id": spec.assistant_id}
        metadata = {**workflow.metadata, **spec.metadata, **ids}
        return runs.start(workflow, replace(spec, checkpoint_id=checkpoint_id, metadata=metadata), run_id)
    except ThreadfoldError as error:
        if is_new:
            _delete_if_unused(workflow)
        if isinstance(error, WouldRepeat):
            error.args = (f"{error} To accept that, send the request again with the parameter repeat=true.",)
        raise


def _authorize(
    call: Call, thread_id: str | None, assistant: Assistant, run_id: uuid.UUID, asked: NewRun
) -> Any:
    """Gives the handler's filter. What it changes in the metadata or in `kwargs` goes into `asked`."""
    arguments = {name: getattr(asked, name) for name in ("input", "config", "context")}
    value: Object = {
        "thread_id": thread_id and as_id(thread_id),
        "assistant_id": assistant.assistant_id,
        "run_id": run_id,
        "status": "pending",
        "metadata": asked.metadata,
        "multitask_strategy": asked.multitask_strategy,
        "if_not_exists": asked.if_not_exists,
        "kwargs": {**arguments, "command": asked.command.model_dump(exclude_defaults=True) or None},
    }
    check_json("body", [arguments, value["kwargs"]["command"], asked.metadata])
    wanted = call.authorize("threads", "create_run", value)
    if call.end_user:
        asked.metadata = as_json(value["metadata"])
        for name in arguments:
            setattr(asked, name, as_json(value["kwargs"][name]))
    return wanted


def _spec(call: Call, assistant: Assistant, asked: NewRun) -> RunSpec:
    command = asked.command.model_dump(exclude_defaults=True)
    if command and asked.input is not None:
        raise Invalid("Send input or command, but not both.")
    messages = asked.input.get("messages") if isinstance(asked.input, dict) else None
    for message in messages if isinstance(messages, list) else [messages]:
        check_length(message.get("content") if isinstance(message, dict) else message)
    _, given = assistants.split_settings(asked.config, asked.context)
    config = {**assistant.config, **asked.config}
    check_config(config)
    asked.checkpoint_id = asked.checkpoint_id or (
        str(given["checkpoint_id"]) if given.get("checkpoint_id") else None
    )
    kind = RunKind.INPUT if asked.input is not None else RunKind.RESUME if command else RunKind.CONTINUE
    return RunSpec(
        assistant.graph_id,
        kind,
        input=asked.input,
        **command,
        # A run with no input is how a client asks to try again.
        repeat=kind is RunKind.CONTINUE or call.query(Options).repeat,
        may_be_idle=kind is not RunKind.INPUT,
        config=config,
        context={key: each for key, each in assistant.context.items() if key not in given} | asked.context,
        metadata=asked.metadata,
        user=call.user_as_json(),
        interrupt_before=asked.interrupt_before,
        interrupt_after=asked.interrupt_after,
        stream_modes=list(asked.stream_mode),
        subgraphs=asked.stream_subgraphs,
        resumable=asked.stream_resumable,
        strategy=Strategy(asked.multitask_strategy),
        assistant_id=str(assistant.assistant_id),
    )


def _thread(call: Call, thread_id: str | None, asked: NewRun, wanted: Any) -> tuple[Workflow, bool]:
    """The run's thread, and whether it was made for this run. Such a thread gets the run's metadata."""
    try:
        if thread_id:
            return threads.existing(call, thread_id, wanted), False
    except NotFound:
        if asked.if_not_exists != "create":
            raise
    new = threads.NewThread(thread_id=thread_id or "", metadata=asked.metadata, if_exists="do_nothing")
    workflow, is_new = threads.add(call, new)
    if not thread_id and asked.on_completion == "delete":
        with write_transaction():
            TemporaryThread.objects.create(workflow=workflow)
    return workflow if is_new else threads.existing(call, workflow.thread_id, wanted), is_new


def _delete_if_unused(workflow: Workflow) -> None:
    """Another request may have started a run on it meanwhile."""
    with write_transaction():
        if not Workflow.objects.locked(workflow.pk).runs.exists():
            workflow.delete()
