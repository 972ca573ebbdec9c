"""Room on disk in the engine's own folder, which goes when the engine closes."""

from pathlib import Path

from aucgap.checker import sql as quote
from aucgap.checker.engine import Engine

# In memory, each thread holds about 1 MB a column while it writes a table, and cannot spill it.
_WIDEST_IN_MEMORY = 300


def folder(engine: Engine) -> Path:
    return Path(engine.row("SELECT current_setting('temp_directory') AS folder")["folder"])


def table_name(engine: Engine, name: str, columns: int) -> str:
    """Where to store a table: in memory or, if it is wide, in a file with small blocks."""
    if columns <= _WIDEST_IN_MEMORY:
        return name
    engine.execute(f"""
        ATTACH IF NOT EXISTS {quote.literal(str(folder(engine) / "wide.duckdb"))} AS _wide
            (ROW_GROUP_SIZE 8192, BLOCK_SIZE 16384, RECOVERY_MODE no_wal_writes);
        SET force_compression = 'uncompressed';
        PRAGMA disable_checkpoint_on_shutdown""")
    return f"_wide.{name}"
