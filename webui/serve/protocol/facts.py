"""What a running engine says about itself and its model."""

from pydantic import BaseModel

from webui.data.reply_form import ReplyForm


class EngineFacts(BaseModel):
    context: int  # the most tokens in a request
    precisions: list[str]  # those that the values pass through, on disk and in the engine
    takes_tools: bool
    systems: dict[str, str] = {}  # the system prompt that a request without one gets, by the model's name
    reply_forms: dict[str, ReplyForm] = {}  # that a reply is held to, likewise
    thinks: bool = False  # a reply may begin with reasoning
    takes_images: bool = False
    scores_images: bool = False  # it can give log-probabilities for a prompt with images
    stop_ids: list[int] | None = None  # None if the engine does not tell
    spare_tokens: int = 0  # tokens of the tokenizer that the model has no embedding for
    not_batching: str | None = None  # why it has no continuous batching
    batches_in_bulk: bool = False  # it is quickest with a full batch, and nobody else waits for it
    idle_seconds: float = 0
    owes_a_reply: bool = False  # a request is waiting for the model, and not for its own client to read
    pieces_sent: int = 0  # since it started


LIKELIEST = -1  # in place of a token's id, in a request to score
