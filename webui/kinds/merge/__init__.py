"""Merge an adapter into its base."""
