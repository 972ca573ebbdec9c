"""Turns a result into HTML, Markdown, JUnit XML, mail and terminal text."""
