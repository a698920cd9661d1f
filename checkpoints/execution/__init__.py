"""Which tasks are due, waiting, finished or failed at a checkpoint, and what status follows from that."""
