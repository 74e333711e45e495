"""A model in another runtime's format, checked in that runtime."""
