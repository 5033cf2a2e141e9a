"""The benchmarks measure sectionbot beside its baselines. Run them with `python -m benchmarks`."""
