"""Benchmarks of Plantline, run by `python -m benchmarks`."""
