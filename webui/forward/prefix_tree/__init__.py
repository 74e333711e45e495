"""Rows as a prefix tree, and attention over one."""
