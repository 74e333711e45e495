"""Tuneproof. The commands, `/v1` and the package `tuneproof` are its public interface; these modules are not."""

import gc
import sys

__version__ = "0.1.0"

# Every job starts by importing torch or Gradio, and the collector's passes over their objects cost a tenth of that.
if "tuneproof" not in sys.modules:  # or else this is a user's own program
    gc.set_threshold(50_000)
