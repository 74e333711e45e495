"""The rows on which the kit profiles a step and races other tools."""

from benchmarks.kit.bench import RowLengths

UNSHARED_ROWS = "Rows that share nothing"
SYSTEM_PROMPT = "Short rows under a system prompt"
LONG_PROMPT = "A long shared prompt"
WORKLOADS = {
    UNSHARED_ROWS: RowLengths(question=96, answer=128),
    SYSTEM_PROMPT: RowLengths(system=128, question=24, answer=8),
    LONG_PROMPT: RowLengths(system=2048, question=48, answer=16),
}
BATCH_SIZE = 16
RANK = 16
