"""Threadfold's client: a LangGraph checkpointer that stores on a Threadfold server."""

from threadfold.client import RemoteSaver

__all__ = ["RemoteSaver"]
