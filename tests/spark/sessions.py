"""Spark sessions that listen on loopback only, set up for many small queries."""

import os
from unittest import mock

from pyspark.sql import SparkSession

# No query here runs long enough to repay Java's optimizing compiler.
JAVA = "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=512m -XX:+UseSerialGC"
LOOPBACK = {"SPARK_LOCAL_IP": "127.0.0.1", "SPARK_LOCAL_HOSTNAME": "localhost"}


def started(master, folder, settings=()):
    settings = {
        "spark.driver.memory": "3g",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.extraJavaOptions": JAVA,
        "spark.executor.extraJavaOptions": JAVA,
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "OFF",
        "spark.sql.ui.explainMode": "simple",
        "spark.sql.maxPlanStringLength": "2000",
        "spark.sql.codegen.cache.maxEntries": "10000",
        "spark.sql.artifact.isolation.enabled": "false",
        "spark.sql.adaptive.enabled": "false",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.warehouse.dir": str(folder / "warehouse"),
        "spark.eventLog.enabled": "false",
        "spark.locality.wait": "0",
    } | dict(settings)
    with mock.patch.dict(os.environ, LOOPBACK):
        return SparkSession.builder.master(master).config(map=settings).getOrCreate()
