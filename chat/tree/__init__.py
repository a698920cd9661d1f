"""The message tree: indexing each checkpoint's messages, and reading branches."""
