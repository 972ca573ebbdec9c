"""Times aucgap and its peers as whole processes. Run `python -m benchmarks.speed --help`."""
