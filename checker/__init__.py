"""Reads the sources, measures them, and runs whichever rules it is handed."""
