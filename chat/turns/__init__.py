"""The chat's actions: each turns a message, an answer or a retry into a run of the engine."""
