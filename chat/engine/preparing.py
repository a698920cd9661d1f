"""Finding or writing the checkpoint from which a run starts. Every check of the three rules is here.

1. Finished work is kept: new input first gives the unfinished step up, with its results.
2. A task that may have run is repeated only if the request says so.
3. Answers are bound to the interrupts that were open when the request came.
"""

from dataclasses import replace

from langgraph.constants import START
from langgraph.pregel import Pregel

from chat.engine import interrupts
from chat.engine.abandoning import give_up
from chat.engine.copying import StepCopy
from chat.engine.errors import NotPaused, NotResumable, WouldRepeat
from chat.engine.repeats import unfinished_work
from chat.engine.spec import RunKind, RunSpec
from chat.engine.threads import LockedThread
from chat.engine.updating import Fork
from chat.models import Run
from checkpoints.execution.nesting import StoredTask
from checkpoints.execution.status import RunOutcome
from checkpoints.execution.step import PendingStep
from checkpoints.internals.graphs import subgraph_at
from checkpoints.models import CheckpointHeader


def prepare(thread: LockedThread, run: Run, spec: RunSpec) -> None:
    """Set the run's checkpoint and its final description, without saving it."""
    header = thread.head(spec.checkpoint_id)
    if spec.kind is RunKind.INPUT:
        header = header and _ready_for_input(thread, header)
    else:
        step = thread.step(header or Fork(thread, None).write({}))
        header, spec = _ready_to_go_on(thread, step, spec)
    start_at(run, header, spec)


def start_at(run: Run, header: CheckpointHeader | None, spec: RunSpec) -> None:
    run.start_ts = run.head_ts = header.thread_ts if header else ""
    run.spec, run.enqueued = replace(spec, checkpoint_id=None).as_json(), False


def _ready_for_input(thread: LockedThread, header: CheckpointHeader) -> CheckpointHeader:
    step = thread.step(header)
    return give_up(thread, step) if step.tasks and not step.next_checkpoint else header


def _ready_to_go_on(
    thread: LockedThread, step: PendingStep, spec: RunSpec
) -> tuple[CheckpointHeader, RunSpec]:
    check_nodes_exist(thread.graph, step.unfinished or step.tasks)
    is_due = step.tasks or START in (step.header.channel_keys or ())
    if not (is_due or spec.update or spec.goto or (spec.may_be_idle and step.header.channel_keys)):
        raise NotPaused("The agent has nothing left to do here. Send it a message.")
    # The task around an interrupt that gets another answer is run again on purpose.
    changes_an_answer = any(each.interrupt_id in (spec.resume or {}) for each in step.answers)
    if not (changes_an_answer and len(step.unfinished) == 1):
        check_not_repeated(thread, step)
    if spec.resume:
        header, answers = interrupts.record_answers(thread, step, spec.resume, repeat=spec.repeat)
        return header, replace(spec, resume=answers)
    return StepCopy(thread, step).beside(None) if step.next_checkpoint else step.header, spec


def check_not_repeated(thread: LockedThread, step: PendingStep) -> None:
    """Refuse to go on with a step that was cut short, unless the request accepts what that repeats."""
    if thread.spec.repeat or step.last_outcome not in (RunOutcome.FAILED, RunOutcome.STOPPED):
        return
    if work := unfinished_work(thread.graph, thread.spec.graph, step, waiting=False):
        raise WouldRepeat([each.as_json() for each in work])


def check_nodes_exist(graph: Pregel, tasks: list[StoredTask]) -> None:
    """LangGraph would skip a task whose node has been renamed, and the run would seem to succeed."""
    for stored in tasks:
        own, task = subgraph_at(graph, stored.header.checkpoint_ns), stored.task
        if own and task.node and task.node not in own.nodes:
            raise NotResumable(f"The conversation stopped at {task.node!r}, and this agent has no such node.")
        if not task.finished:
            check_nodes_exist(graph, [each for each in stored.last_inner_tasks() if not each.task.finished])
