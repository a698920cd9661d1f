"""`RemoteSaver`, beside `checkpoints.savers.DjangoSaver`. Imports no Django."""

from threadfold import RemoteSaver

__all__ = ["RemoteSaver"]
