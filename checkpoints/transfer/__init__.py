"""Copying threads from and to the databases of LangGraph's own savers."""
