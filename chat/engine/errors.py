"""The engine's refusals."""

from typing import Any

from threadfold.errors import Conflict, ThreadfoldError


class RunInProgress(Conflict):
    code = "run_in_progress"

    def __init__(self, detail: str = "The agent is still answering. Wait for it, or stop it.") -> None:
        super().__init__(detail)


class TooManyTurns(ThreadfoldError):
    code = "throttled"
    status = 429


class RunsElsewhere(Conflict):
    code = "external"


class NotResumable(Conflict):
    code = "not_resumable"


class NotPaused(Conflict):
    code = "not_paused"


class InterruptClosed(Conflict):
    code = "interrupt_closed"

    def __init__(self, detail: str = "The agent is no longer waiting for this answer.") -> None:
        super().__init__(detail)


class RunSuperseded(Conflict):
    code = "run_superseded"


class KeyReused(Conflict):
    code = "idempotency_key_reused"


class WouldRepeat(Conflict):
    """The request would do again what may have been done. It is refused until it has `repeat`."""

    code = "would_repeat"

    def __init__(self, calls: list[dict[str, Any]]) -> None:
        names = ", ".join(dict.fromkeys(call["name"] for call in calls))
        super().__init__(f"This would run {names[:300]} again, which may already have taken effect.")
        self.calls = calls
        self.details = {"calls": calls}  # for the response's body
