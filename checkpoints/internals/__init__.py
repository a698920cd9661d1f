"""What Threadfold relies on in LangGraph beyond its public API.

The server has no graph for an outside agent, so it has to know some of LangGraph's names and hashes. Each
fact in this package has a test in `tests/checkpoints/internals` that fails when LangGraph changes it.
"""
