"""A simulated plant and its pipelines."""
