"""Adapter plus base to one folder: plan, validate, then write."""
