"""Deleting a message, and all that follows it, from every row that holds it."""
