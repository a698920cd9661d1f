"""An agent that needs a store with semantic search."""
