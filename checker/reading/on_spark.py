"""From a path, a catalog table or a frame to one table that stays on the cluster."""

from __future__ import annotations

import os
import re
from collections.abc import Collection
from dataclasses import replace

from pyspark.sql import DataFrame, functions, types

from aucgap.checker.errors import AucgapError
from aucgap.checker.reading import columnar, delimited, json_lines, limits, text_files
from aucgap.checker.reading.failures import NOT_UTF8, blaming
from aucgap.checker.reading.listing import check_dated
from aucgap.checker.reading.opening import Catalogued, kind_of, no_rows
from aucgap.checker.reading.table import Field, Table, named, unite
from aucgap.checker.source_settings import Reading
from aucgap.checker.spark.engine import SparkEngine, type_name

_TABLE_NAME = re.compile(r"\w+(\.\w+){0,2}")
_LOGS = {"_delta_log": "Delta", ".hoodie": "Hudi"}
"""Their folders keep the files of deleted and older rows too."""


def open_on_spark(engine: SparkEngine, data: object, reading: Reading) -> Table:
    is_path = isinstance(data, str | os.PathLike)
    origin = str(data) if is_path or isinstance(data, Catalogued) else kind_of(data)
    with blaming(origin), engine.failures(f"-- open {origin}"):
        if is_path and _TABLE_NAME.fullmatch(origin) and not _exists(engine, origin):
            data = Catalogued(origin) if engine.shared.catalog.tableExists(origin) else data
        if isinstance(data, Catalogued):
            part = _catalogued(engine, data)
        elif is_path:
            part = _files(engine, origin, reading)
        elif isinstance(data, DataFrame):
            part = _part(engine, origin, data)
        else:
            rows = columnar.as_arrow(origin, data)
            part = _part(engine, origin, engine.session.createDataFrame(rows))
        return unite(engine, origin, [part])


def _part(engine: SparkEngine, origin: str, frame: DataFrame, keys: Collection[str] = ()) -> Table:
    fields = [
        Field(field.name, f"c{place}", type_name(field.dataType), incidental=field.name in keys)
        for place, field in enumerate(frame.schema)
    ]
    return Table(origin, engine.register(frame), named(origin, fields))


def _catalogued(engine: SparkEngine, source: Catalogued) -> Table:
    check_dated(str(source))
    frame = engine.shared.table(source.table)
    keys = []
    if not source.table.endswith("`"):  # A path, as in delta.`/logs`, is in no catalog.
        keys = [c.name for c in engine.shared.catalog.listColumns(source.table) if c.isPartition]
    return _part(engine, str(source), frame.where(source.where) if source.where else frame, keys)


def _exists(engine: SparkEngine, path: str) -> bool:
    context = engine.session.sparkContext
    place = context._jvm.org.apache.hadoop.fs.Path(path)  # type: ignore[union-attr]
    return bool(place.getFileSystem(context._jsc.hadoopConfiguration()).exists(place))


def _files(engine: SparkEngine, path: str, reading: Reading) -> Table:
    check_dated(path)
    for log, kind in _LOGS.items():
        if _exists(engine, f"{path}/{log}"):
            raise AucgapError(
                f"{path} is a {kind} table, whose files hold more than its current rows. Name it "
                "with table under the source, or pass it as a DataFrame."
            )
    listing = engine.session.read.format("binaryFile").load(path)
    first = listing.where("length > 0").drop("content").orderBy("path").first()
    if first is None:
        raise no_rows(path)
    keys = set(first.asDict()) - {"path", "modificationTime", "length"}
    start = functions.substring(functions.col("value").cast("binary"), 1, limits.LINE_BYTES)
    exactly = re.sub(r"[][{}*?\\]", r"\\\g<0>", first["path"])
    head = engine.session.read.text(exactly).select(start).take(text_files.HEAD_LINES)
    lines = [bytes(row[0]) for row in head]
    reader = engine.session.read.option("mergeSchema", True)
    if lines and lines[0].startswith(b"PAR1"):
        return _part(engine, path, reader.parquet(path), keys)
    if lines and lines[0].startswith(b"ORC") and not lines[0][:8].decode("latin-1").isprintable():
        return _part(engine, path, reader.orc(path), keys)
    return _text(engine, path, lines, keys, reading)


def _text(
    engine: SparkEngine, path: str, lines: list[bytes], keys: Collection[str], reading: Reading
) -> Table:
    try:
        head = [line.decode(text_files.codec(reading.encoding)) + "\n" for line in lines]
    except UnicodeError as error:
        raise AucgapError(
            f"{path} is no Parquet, ORC, CSV or JSON Lines that Spark can read. {NOT_UTF8}"
        ) from error
    if not "".join(head).strip():
        raise no_rows(path)
    reader = engine.session.read.options(mode="FAILFAST", encoding=reading.encoding or "UTF-8")
    if "".join(head).lstrip().startswith(("{", "[")):
        json_lines.check_head(path, head)
        return _part(engine, path, reader.json(path, lineSep="\n", primitivesAsString=True), keys)
    layout = delimited.layout(path, head, reading)
    if layout.skip > 1:
        raise AucgapError(f"{path} has lines above its header, which Spark cannot skip.")
    named(path, [Field(name, "", "") for name in layout.names])
    mark = delimited.quote_mark(layout.delimiter)
    frame = reader.csv(
        path,
        types.StructType([types.StructField(name, types.StringType()) for name in layout.names]),
        sep=layout.delimiter,
        quote=mark,
        escape=mark,
        header=bool(layout.skip),
        enforceSchema=False,  # A part with its columns in another order is an error.
        multiLine=bool(mark),
        nullValue="\\N",
    )
    part = _part(engine, path, frame, keys)
    fields = [replace(f, sql=delimited.value(f"nullif({f.sql}, '')", layout)) for f in part.fields]
    return replace(part, fields=fields)
