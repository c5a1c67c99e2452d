"""Definitions, records and their rules. No I/O."""
