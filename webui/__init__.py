"""Tuneproof. The commands, `/v1` and the package `tuneproof` are its public interface; these modules are not."""

import gc

__version__ = "0.1.0"

# Every job starts by importing torch or Gradio, and the collector's passes over their objects cost a tenth of that.
gc.set_threshold(50_000)
