"""How often aucgap names the true cause of a simulated launch: `python -m benchmarks.accuracy`."""
