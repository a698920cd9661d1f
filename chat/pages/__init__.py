"""The server-rendered pages. Each works without JavaScript."""
