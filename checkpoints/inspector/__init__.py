"""What stored checkpoints tell, as data: steps, the trace, sizes and damage."""
