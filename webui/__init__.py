"""Tuneproof. The commands and `/v1` are its public interface; these modules are not."""
