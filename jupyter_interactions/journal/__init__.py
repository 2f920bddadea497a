"""Stored answers and replay. The only package with SQL."""
