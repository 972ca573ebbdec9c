"""What a column really holds. Its values decide, so that the file format cannot."""

from collections.abc import Sequence
from enum import IntFlag

from aucgap.checker.engine import Engine
from aucgap.checker.reading import times, values
from aucgap.checker.reading.table import Field, Table

HEAD_ROWS = 1_000
_EXACT = 2**53
_NARROW = ("TINYINT", "SMALLINT", "INTEGER")


class Content(IntFlag):
    """The kinds of value seen. None is set for a column of nulls."""

    INTEGER = 1
    HASH = 2
    """An integer too long for a DOUBLE."""
    FRACTION = 4
    BOOLEAN = 8
    TIME = 16
    LIST = 32
    OBJECT = 64
    TEXT = 128
    PADDED = 256
    """Digits after a leading zero."""

    def only(self, allowed: "Content") -> bool:
        return not self & ~allowed


NUMBERS = Content.INTEGER | Content.HASH | Content.FRACTION | Content.BOOLEAN | Content.PADDED
_BY_FAMILY = {
    "integer": Content.INTEGER,
    "float": Content.FRACTION,
    "boolean": Content.BOOLEAN,
    "time": Content.TIME,
    "clock": Content.TIME,
    "list": Content.LIST,
    "struct": Content.OBJECT,
    "map": Content.OBJECT,
}

_DATE_OR_TIME = times.YEAR_FIRST + r"|^\d\d?[-/.]\d\d?[-/.]\d{4}( |$)|^\d\d:\d\d:\d\d"
_OF_TEXT = rf"""CASE
    WHEN cell IS NULL THEN 0
    WHEN TRY_CAST(cell AS DOUBLE) IS NOT NULL AND NOT contains(cell, '_') THEN CASE
        WHEN contains(cell, '.') THEN {Content.FRACTION:d}
        WHEN regexp_matches(cell, '^0\d') THEN {Content.PADDED:d}
        WHEN regexp_matches(cell, '[a-zA-Z]') THEN {Content.FRACTION:d}
        WHEN length(cell) > 15 AND abs(CAST(cell AS DOUBLE)) >= {_EXACT} THEN {Content.HASH:d}
        ELSE {Content.INTEGER:d} END
    WHEN lower(trim(cell)) IN ('true', 'false') THEN {Content.BOOLEAN:d}
    WHEN {values.is_missing("cell")} THEN 0
    WHEN regexp_matches(cell, '{_DATE_OR_TIME}') THEN {Content.TIME:d}
    WHEN starts_with(cell, '[') AND ends_with(cell, ']') THEN {Content.LIST:d}
    WHEN regexp_matches(cell, '^\s*\{{\s*["}}]') THEN {Content.OBJECT:d}
    ELSE {Content.TEXT:d} END"""


def head_contents(engine: Engine, table: Table, fields: Sequence[Field]) -> dict[Field, Content]:
    return _classified(engine, f"(FROM {table.sql} LIMIT {HEAD_ROWS})", fields)


def contents(engine: Engine, table: Table, fields: Sequence[Field]) -> dict[Field, Content]:
    found = {field: _BY_FAMILY.get(field.family, Content(0)) for field in fields}
    found |= head_contents(engine, table, [field for field in found if field.family == "text"])
    # One word in the first rows settles that a column is text; only the rest need a full scan.
    open_text = [f for f, seen in found.items() if f.family == "text" and Content.TEXT not in seen]
    found |= _classified(engine, table.sql, open_text)
    wide = [f for f in found if f.family == "integer" and not f.type.endswith(_NARROW)]
    if wide:
        tests = ", ".join(f"min({f.sql}) <= -{_EXACT} OR max({f.sql}) >= {_EXACT}" for f in wide)
        long = engine.row(f"SELECT [{tests}] AS long FROM {table.sql}")["long"]
        found |= {field: Content.HASH for field, is_long in zip(wide, long, strict=True) if is_long}
    return found


def _classified(engine: Engine, source: str, fields: Sequence[Field]) -> dict[Field, Content]:
    if not fields:
        return {}
    rows = engine.rows(f"""
        WITH cells AS (
            SELECT unnest([{", ".join(map(values.as_text, fields))}]) AS cell,
                   unnest(range({len(fields)})) AS place
            FROM {source}
        )
        SELECT place, bit_or({_OF_TEXT}) AS seen FROM cells GROUP BY place""")
    seen = {row["place"]: row["seen"] for row in rows}
    return {field: Content(seen.get(place, 0)) for place, field in enumerate(fields)}
