"""Writing checkpoints as headers and blobs, and folding them back into states."""
