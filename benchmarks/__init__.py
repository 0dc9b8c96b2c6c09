"""Benchmarks and the reproduction of the paper. docs/benchmarks.md tells how to run them."""
