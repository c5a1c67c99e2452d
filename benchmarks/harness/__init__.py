"""What the benchmarks share: servers, the engines under test and the report."""
