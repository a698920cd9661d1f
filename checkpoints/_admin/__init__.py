"""The admin's pages for workflows and their checkpoints."""
