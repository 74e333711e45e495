"""64 model-written tickets with their teams, which a tiny model learns in seconds."""

from pathlib import Path

SAMPLE = Path(__file__).with_name("sample.csv")
