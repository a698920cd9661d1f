"""What a message is, whoever wrote it. No database here."""
