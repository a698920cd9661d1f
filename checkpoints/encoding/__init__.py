"""The bytes in a row, and stored values as plain JSON. No database here."""
