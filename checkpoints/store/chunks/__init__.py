"""Large payloads of blobs and pending writes, kept as chunks that a workflow's rows share.

`threadfold.chunks` cuts them. Chunks are never shared between workflows, so deleting one stays simple.
"""
