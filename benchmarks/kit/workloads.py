"""The rows on which the kit profiles a step and races other tools."""

from benchmarks.kit.bench import RowLengths

SHORT_ROWS = "Short rows"
LONG_PROMPT = "A long shared prompt"
WORKLOADS = {
    SHORT_ROWS: RowLengths(question=96, answer=128),
    LONG_PROMPT: RowLengths(system=2048, question=48, answer=16),
}
BATCH_SIZE = 16
RANK = 16
