"""The nodes of the Unified Namespace."""
