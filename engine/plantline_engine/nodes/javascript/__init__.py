"""Scripts, run by QuickJS in worker processes."""
