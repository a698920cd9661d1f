"""Lets a hosted graph call a subgraph that was compiled with `checkpointer=False`.

A subgraph inherits the run's `durability="sync"`. After each step, LangGraph then waits for the subgraph's
last save, and fails with `AttributeError` if it has never saved. It has no setting for this.
"""

from collections.abc import Iterator

from langgraph.pregel._loop import PregelLoop


class _NoSave:
    """Stands for a future that is done, to a sync graph and to an async one."""

    def result(self) -> None:
        return None

    def __await__(self) -> Iterator[None]:
        return iter(())


def allow_stateless_subgraphs() -> None:
    PregelLoop._put_checkpoint_fut = _NoSave()  # type: ignore[assignment]  # noqa: SLF001
