"""The one reader behind every command: users' files and frames in, checked tables out."""

from aucgap.checker.reading.scores import ScoreRows, read_scores
from aucgap.checker.reading.sources import load_sources

__all__ = ["ScoreRows", "load_sources", "read_scores"]
