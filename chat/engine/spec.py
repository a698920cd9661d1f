"""The description of a run, which is stored with it as JSON."""

import json
from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import Any, Literal, Self

from chat.models import Run


class RunKind(StrEnum):
    INPUT = auto()  # gives up what was due, and starts the graph with `input`
    RESUME = auto()  # goes on with a step, with any answers. Subgraphs stay at their breakpoints.
    CONTINUE = auto()  # goes on with a step, and passes every breakpoint at which that step waits
    RETRY = auto()  # goes on with a step that an earlier run came to, and passes no breakpoint


class Strategy(StrEnum):
    """What to do if the workflow has an active run."""

    REJECT = auto()
    ENQUEUE = auto()
    INTERRUPT = auto()


@dataclass(frozen=True)
class RunSpec:
    graph: str
    kind: RunKind = RunKind.INPUT
    checkpoint_id: str | None = None  # by default the newest
    input: Any = None
    # The parts of LangGraph's `Command`. Once the run is admitted, `resume` has answers by interrupt id.
    resume: Any = None
    update: Any = None
    goto: list[Any] = field(default_factory=list)  # names of nodes, or `{node, input}` for a `Send`
    repeat: bool = False  # the sender accepts that tasks which may have run will run again
    is_retry: bool = False
    may_be_idle: bool = False  # if nothing is due it succeeds with the state as it is, and is not refused

    config: dict[str, Any] = field(default_factory=dict)
    context: dict[str, Any] = field(default_factory=dict)
    metadata: dict[str, Any] = field(default_factory=dict)
    user: dict[str, Any] | None = None  # what a project's `auth` returned. By default, the owner.
    interrupt_before: list[str] | Literal["*"] | None = None
    interrupt_after: list[str] | Literal["*"] | None = None

    stream_modes: list[str] = field(default_factory=list)
    subgraphs: bool = False
    resumable: bool = False
    strategy: Strategy = Strategy.REJECT
    assistant_id: str | None = None
    request_digest: str = ""  # tells a repeated request from another one that has the same key

    @classmethod
    def of(cls, run: Run) -> Self:
        stored = json.loads(run.spec)
        enums = {"kind": RunKind(stored["kind"]), "strategy": Strategy(stored.get("strategy", "reject"))}
        return cls(**stored | enums)

    def as_json(self) -> str:
        """Without the fields that have their default, since every run stores this."""
        defaults = vars(RunSpec(""))
        given = {name: value for name, value in vars(self).items() if value != defaults[name]}
        return json.dumps({"kind": self.kind, **given}, separators=(",", ":"))

    def settings(self) -> dict[str, Any]:
        """The fields that a later run takes over when it goes on with this one's work."""
        return {name: getattr(self, name) for name in ("config", "context", "metadata", "user")}
