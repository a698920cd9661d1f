"""How state is stored: headers, blobs, legacy rows, reconstruction, savers and the trace."""
