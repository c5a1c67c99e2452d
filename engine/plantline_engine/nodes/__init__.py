"""The nodes that need no connection."""
