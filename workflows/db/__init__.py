"""Connections, transactions and raw statements."""
