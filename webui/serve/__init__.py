"""Engines, the client that talks to them, and the /v1 gateway in front."""
