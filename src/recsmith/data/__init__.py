"""IDs, events, histories, catalogues and splits. Nothing here opens a file."""
