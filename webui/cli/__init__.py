"""The `tuneproof` command."""

from webui.cli.app import main

__all__ = ["main"]
