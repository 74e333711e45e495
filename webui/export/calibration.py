"""The rows that a quantizer is calibrated on."""

import random

from webui.core.problems import error
from webui.data.conversation import Conversation
from webui.data.tokenize.tokenized import Tokenized
from webui.export.format import Conversion
from webui.models.folder import read_card
from webui.models.locate import Source
from webui.models.prompting.tokenizer import load_format
from webui.models.provenance.lineage import text_rows
from webui.models.size.sizes import sizes_of

_MAX_CALIBRATION_ROWS = 256
_MAX_CALIBRATION_TOKENS = 2048  # of each row


def calibration_rows(conversion: Conversion) -> list[Conversation]:
    """Returns a sample of --data, or else of the rows that the model was trained on."""
    folder = conversion.original.folder
    rows = text_rows(folder, conversion.run.workspace, conversion.data, read_card(folder).system)
    if not rows:
        raise error("invalid_option.calibration", model=conversion.model)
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
