"""Starting runs: a new one from its description, or another try of one that has ended."""

import uuid
from dataclasses import replace
from datetime import timedelta
from functools import partial

from django.db import transaction
from django.utils import timezone
from langgraph.constants import END
from langgraph.pregel import Pregel

from chat.engine import dispatch, interrupts, lifecycle
from chat.engine.errors import (
    InterruptClosed,
    KeyReused,
    RunInProgress,
    RunsElsewhere,
    RunSuperseded,
    TooManyTurns,
)
from chat.engine.preparing import prepare, start_at
from chat.engine.repeats import Repeat, unfinished_work
from chat.engine.spec import RunKind, RunSpec, Strategy
from chat.engine.threads import LockedThread, graph_of, locked_thread
from chat.live.status import Status, set_status
from chat.models import ACTIVE_STATUSES, Run
from chat.models.runs import pending_step
from checkpoints.store import quota
from checkpoints.store.reader import Reader
from threadfold.errors import Conflict, Invalid
from workflows.conf import options
from workflows.db import rows
from workflows.models import Workflow

RETRYABLE = (Run.Status.FAILED, Run.Status.CANCELLED)


def start(workflow: Workflow, spec: RunSpec, run_id: uuid.UUID | None = None) -> Run:
    """Queue a run. A second call with the same `run_id` gives the first one's run."""
    with locked_thread(workflow, spec, run_id) as thread:
        if earlier := earlier_run(thread):
            return earlier
        _check_node_names(thread.graph, spec)
        run = admit(thread)
        if spec.resume is not None:
            spec = _with_answers_bound(thread, spec)
        if spec.assistant_id:
            ids = {"graph_id": spec.graph, "assistant_id": spec.assistant_id}
            if not ids.items() <= thread.workflow.metadata.items():
                thread.workflow.set_fields(metadata=thread.workflow.metadata | ids)
        return queue(thread, run, spec)


def _check_node_names(graph: Pregel, spec: RunSpec) -> None:
    """LangGraph would ignore a breakpoint or a `goto` with a wrong name."""
    named = [each if isinstance(each, str) else each["node"] for each in spec.goto]
    for nodes in (spec.interrupt_before, spec.interrupt_after):
        named += nodes if isinstance(nodes, list) else []
    if unknown := [name for name in named if name not in (END, *graph.nodes)]:
        raise Invalid(f"The agent has no node {unknown[0][:100]!r}. It has: {', '.join(graph.nodes)}.")


def _with_answers_bound(thread: LockedThread, spec: RunSpec) -> RunSpec:
    """Only a request that names its checkpoint can change an answer that was given before."""
    header = thread.head(spec.checkpoint_id)
    step = header and thread.step(header)
    answered = [each.request for each in step.answers] if step and spec.checkpoint_id else []
    waiting = step.open_interrupts if step else []
    if step and step.can_continue and not answered:
        raise InterruptClosed("No interrupt is open, but nodes are due. Start a run with no input to go on.")
    answers = interrupts.answers_by_id(spec.resume, [*waiting, *answered])
    if answers is not spec.resume and len(waiting or answered) > 1:
        raise Invalid("There are several interrupts here. Send the answers by id, as {ID: answer}.")
    return replace(spec, resume=answers, checkpoint_id=header.thread_ts if header else None)


def retry(workflow: Workflow, ended: Run, run_id: uuid.UUID | None = None, request_digest: str = "") -> Run:
    """Go on from where a failed or cancelled run stopped. Its finished tasks do not run again."""
    spec = replace(RunSpec.of(ended), is_retry=True, repeat=True)
    spec = replace(spec, graph=workflow.agent, strategy=Strategy.REJECT, request_digest=request_digest)
    with locked_thread(workflow, spec, run_id) as thread:
        if earlier := earlier_run(thread):
            return earlier
        run = admit(thread)
        if ended.status not in RETRYABLE:
            raise Conflict("Only a failed or cancelled run can be retried.")
        header = thread.head(ended.head_ts)
        step = header and thread.step(header)
        if step and (step.has_moved_on or step.runs[-1:] != [ended]):
            raise RunSuperseded("This has been tried again already, or the conversation has gone on since.")
        answers = spec.resume
        if ended.head_ts != ended.start_ts:
            spec = replace(spec, kind=RunKind.RETRY, input=None, update=None, goto=[])
            answers = None
        elif spec.kind is RunKind.CONTINUE:  # its subgraphs may have come to their next breakpoints
            spec = replace(spec, kind=RunKind.RESUME)
        prepare(thread, run, replace(spec, checkpoint_id=ended.head_ts, resume=None))
        if step and answers:
            interrupts.repeat_answers(thread, step, answers)
            start_at(run, header, spec)
        return submit(run)


def would_repeat(workflow: Workflow, ended: Run) -> list[Repeat]:
    """What a retry of this run would do again, although it may have been done."""
    reader, spec = Reader(workflow), replace(RunSpec.of(ended), graph=workflow.agent)
    header = reader.find(ended.head_ts) if ended.status in RETRYABLE and ended.head_ts else None
    step = header and pending_step(reader, header)
    if not step or step.has_moved_on:
        return []
    try:
        with graph_of(workflow, spec) as graph:
            return unfinished_work(graph, spec.graph, step)
    except Conflict:  # the server no longer has the agent, so there can be no retry
        return []


def earlier_run(thread: LockedThread) -> Run | None:
    """The run that this very request has started already."""
    run = rows.first(Run, id=thread.run_id)
    if run and (run.workflow_id, RunSpec.of(run).request_digest) != (
        thread.workflow.pk,
        thread.spec.request_digest,
    ):
        raise KeyReused("This key was sent before, with another request.")
    return run


def check_hosted(workflow: Workflow) -> None:
    if workflow.external:
        raise RunsElsewhere(
            "This conversation's agent runs elsewhere. Continue a copy of it, or set its agent to one that "
            "this server hosts."
        )


def admit(thread: LockedThread) -> Run:
    """A new run, not yet saved, if the workflow and its owner may have another."""
    workflow, spec = thread.workflow, thread.spec
    check_hosted(workflow)
    active = rows.matching(Run, workflow_id=workflow.pk, status=ACTIVE_STATUSES)
    # A Continue that waited its turn would pass a breakpoint that its sender has not seen.
    can_wait = spec.strategy is Strategy.ENQUEUE and spec.kind is not RunKind.CONTINUE
    if active and not (can_wait or spec.strategy is Strategy.INTERRUPT):
        raise RunInProgress
    last_minute = timezone.now() - timedelta(minutes=1)
    recent = Run.objects.filter(workflow__owner=workflow.owner_id, created_at__gt=last_minute)
    if recent.count() >= options.TURNS_PER_MINUTE:
        raise TooManyTurns(f"You have reached the limit of {options.TURNS_PER_MINUTE} turns a minute.")
    quota.admit(workflow.owner_id)  # or a tool could run whose result cannot be stored
    for run in active if not can_wait else ():
        lifecycle.cancel(run)
    if (workflow.agent, workflow.external) != (spec.graph, False):
        workflow.set_fields(agent=spec.graph, external=False)
    set_status(workflow, Status.RUNNING)
    return Run(id=thread.run_id, workflow=workflow, enqueued=bool(active) and can_wait)


def queue(thread: LockedThread, run: Run, spec: RunSpec) -> Run:
    """A run that waits behind another finds its checkpoint later, or it would fork a stale state."""
    if run.enqueued:
        run.spec = spec.as_json()
    else:
        prepare(thread, run, spec)
    return submit(run)


def submit(run: Run) -> Run:
    run.save(force_insert=True)
    transaction.on_commit(partial(dispatch.dispatch, run.pk))
    return run
