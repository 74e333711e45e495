"""Tuneproof. The commands and `/v1` are its public interface; these modules are not."""

import gc

# Every job starts by importing torch or Gradio, and the collector's passes over their objects cost a tenth of that.
gc.set_threshold(50_000)
