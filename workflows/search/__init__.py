"""Finding workflows by their words and their metadata. See docs/search.md."""
