"""Runs any graph from a description of a run. It knows nothing of messages."""
