"""The REST routes for checkpoints and the trace, and the routes of `RemoteSaver`."""
