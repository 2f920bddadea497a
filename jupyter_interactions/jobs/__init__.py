"""Work that outlives a cell: background turns and sandboxes."""
