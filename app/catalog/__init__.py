"""Collections: their writes, their live view in memory, search and classification."""
