"""Copying threads from the databases of LangGraph's own savers."""
