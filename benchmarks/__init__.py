"""Benchmarks of Plantline, run by `python -m benchmarks [NAME...]`.

A benchmark is a module here with `def benchmark(options: Options) -> bool`. It prints its figures,
and returns False if Plantline got something wrong. `harness.compare` does the rounds and the table.
"""
