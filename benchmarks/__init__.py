"""Side-by-side measurements. Run as `python -m benchmarks.NAME DATA`; see docs/benchmarks.md."""
