"""Threadfold's client: a LangGraph checkpointer that stores on a Threadfold server, and `replay`."""

from threadfold.client import RemoteSaver
from threadfold.replay import areplay, replay

__all__ = ["RemoteSaver", "areplay", "replay"]
