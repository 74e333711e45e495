"""The rows that a quantizer is calibrated on."""

import random

from webui.core.events import Run
from webui.core.problems import error
from webui.data.conversation import Conversation
from webui.data.tokenize.tokenized import Tokenized
from webui.export.config import ExportSpec
from webui.models.folder import read_card
from webui.models.lineage import text_rows
from webui.models.locate import Source
from webui.models.prompting.tokenizer import load_format
from webui.models.size.sizes import sizes_of

_MAX_CALIBRATION_ROWS = 256
_MAX_CALIBRATION_TOKENS = 2048  # of each row


def calibration_rows(spec: ExportSpec, source: Source, run: Run) -> list[Conversation]:
    """Returns a sample of --data, or else of the rows that the model was trained on."""
    rows = text_rows(source.folder, run.workspace, spec.data, read_card(source.folder).system)
    if not rows:
        raise error("invalid_option.calibration", model=spec.model)
    return random.Random(0).sample(rows, min(len(rows), _MAX_CALIBRATION_ROWS))


def tokenize(source: Source, rows: list[Conversation]) -> list[list[int]]:
    """Returns each row's token ids as training would see them, without the rows that training would leave out."""
    chat = load_format(source)
    max_tokens = min(_MAX_CALIBRATION_TOKENS, sizes_of(source.weights).context)
    tokenized = Tokenized(chat, max_tokens, "")
    token_ids = []
    for row in rows:
        examples = tokenized.add(row)
        if isinstance(examples, list):
            token_ids.append(examples[-1].ids)
    if not token_ids:
        raise error("no_trainable_tokens.rows", first=tokenized.rejects[0].problem())
    return token_ids
