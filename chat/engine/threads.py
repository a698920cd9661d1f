"""A workflow that is locked for one request, together with the graph that is to continue it."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from django.utils.functional import cached_property
from langgraph.checkpoint.base.id import uuid6
from langgraph.pregel import Pregel
from langgraph_sdk.runtime import AccessContext

from chat.engine.config import graph_config
from chat.engine.errors import NotResumable
from chat.engine.graphs import is_factory, open_graph_sync
from chat.engine.spec import RunSpec
from chat.models.runs import pending_step
from checkpoints.execution.step import PendingStep
from checkpoints.models import CheckpointHeader
from checkpoints.store.reader import Reader
from threadfold.errors import Invalid, NotFound
from workflows.db.connections import write_transaction
from workflows.models import Workflow


@dataclass
class LockedThread:
    workflow: Workflow
    graph: Pregel
    spec: RunSpec  # of the run that the request is about to make
    run_id: uuid.UUID

    @cached_property
    def reader(self) -> Reader:
        return Reader(self.workflow)

    def head(self, checkpoint_id: str | None, namespace: str = "") -> CheckpointHeader | None:
        """The checkpoint that is to be continued, by default the newest. `None` if there is none yet."""
        try:
            header = self.reader.get(checkpoint_id or "", namespace) if checkpoint_id or namespace else None
        except NotFound as error:
            raise Invalid(str(error), field="resume_checkpoint_ts") from None
        header = header or self.reader.find()
        if header:
            self._check_can_follow(header)
        return header

    def step(self, header: CheckpointHeader) -> PendingStep:
        return pending_step(self.reader, header)

    def _check_can_follow(self, header: CheckpointHeader) -> None:
        """LangGraph's next id must sort after this one, and after the workflow's newest."""
        try:
            uuid.UUID(header.thread_ts)
        except ValueError:
            raise NotResumable(
                f"Checkpoint {header.thread_ts} cannot be continued: its id is not a UUID."
            ) from None
        if self.workflow.newest_ts >= str(uuid6()):
            raise NotResumable(
                f"Checkpoint {self.workflow.newest_ts} cannot be followed: its id is in the future."
            )


@contextmanager
def locked_thread(
    workflow: Workflow, spec: RunSpec, run_id: uuid.UUID | None = None
) -> Iterator[LockedThread]:
    """Everything inside is one transaction, so a refused request changes nothing."""
    with graph_of(workflow, spec) as graph, write_transaction():
        yield LockedThread(Workflow.objects.locked(workflow.pk), graph, spec, run_id or uuid.uuid4())


def graph_of(workflow: Workflow, spec: RunSpec, purpose: AccessContext = "threads.update") -> Any:
    """A context manager that gives the graph of a run."""
    if not is_factory(spec.graph):
        return open_graph_sync(spec.graph, workflow.owner_id)
    config = graph_config(workflow, spec, uuid.uuid4())
    user = config["configurable"]["langgraph_auth_user"]
    return open_graph_sync(spec.graph, workflow.owner_id, purpose=purpose, config=config, user=user)
