"""Finding words in a conversation, and giving them to the index in `workflows.search`."""
