"""Measurements and wording that several rules share."""
