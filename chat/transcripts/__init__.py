"""Conversations as files: importing and exporting them."""
