"""Packing: an idle workflow's rows are replaced by one compressed archive, until it is next opened.

`unpacking.unpack` is the one way back. The reader, the writers and a workflow's related managers, such
as `workflow.headers`, all call it, so other code need not know whether a workflow is packed. Only a query
across workflows must look in the archives itself.
"""
