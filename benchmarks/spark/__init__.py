"""Time and shuffle volume on Spark, and whether its result is DuckDB's."""
