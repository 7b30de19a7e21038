"""Benchmarks. Run them with `python -m benchmarks`, on an otherwise idle machine."""
