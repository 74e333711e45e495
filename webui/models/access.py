"""The doctor imports `Access` from here."""

from webui.access import Access

__all__ = ["Access"]
