"""From a batch's logits to its next tokens, on the device. Only those and the log-probabilities asked for leave it."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from webui.generation.request import Request, SamplingParams, Token
from webui.models.backend import to_device

_NOT_FINITE = -1  # in place of a token


def advance(requests: Sequence[Request], logits: Tensor, vocabulary_size: int) -> list[Request]:
    """Gives each request its next token. Returns those that get none, because their logits are not numbers.

    Padded embeddings have rows from `vocabulary_size` on, which are no token and are never chosen.
    """
    logits = logits.float()
    normalizers = logits.logsumexp(-1, keepdim=True)
    logits = logits[:, :vocabulary_size]
    chosen = _choose(requests, processed_logits(requests, logits))
    ids = chosen.where(normalizers[:, 0].isfinite(), _NOT_FINITE).tolist()
    logprobs = _asked_logprobs(requests, logits, normalizers, chosen)

    not_finite = []
    for row, (request, token_id) in enumerate(zip(requests, ids, strict=True)):
        if request.is_over:
            continue
        if token_id == _NOT_FINITE:
            not_finite.append(request)
            continue
        try:
            request.accept(Token(token_id, *logprobs.get(row, (math.nan, []))))
        except Exception as crash:  # one request's fault must not end the others
            request.fail(crash)
    return not_finite


def processed_logits(requests: Sequence[Request], logits: Tensor) -> Tensor:
    """Returns the logits with each request's bias, penalties and grammar applied, in that order."""
    biases = [request.sampling.logit_bias for request in requests]
    repeated = [_repetition_penalties(request) for request in requests]
    penalties = [_reply_penalties(request) for request in requests]
    grammars = {row: request.grammar for row, request in enumerate(requests) if request.grammar}
    if not (any(biases) or any(repeated) or any(penalties) or grammars):
        return logits

    logits = logits.clone()
    if any(biases):
        places, values = _sparse(biases, logits.device)
        logits[places] += values
    if any(repeated):
        places, values = _sparse(repeated, logits.device)
        before = logits[places]
        logits[places] = torch.where(before < 0, before * values, before / values)
    if any(penalties):
        places, values = _sparse(penalties, logits.device)
        logits[places] -= values
    if grammars:
        rows = to_device(list(grammars), logits.device)
        allowed = torch.stack([grammar.allowed(logits.shape[1]) for grammar in grammars.values()])
        logits[rows] = logits[rows].where(to_device(allowed, logits.device), -torch.inf)
    return logits


def _repetition_penalties(request: Request) -> dict[int, float]:
    penalty = request.sampling.repetition_penalty
    return {} if penalty == 1 else dict.fromkeys(request.prompt + request.reply, penalty)


def _reply_penalties(request: Request) -> dict[int, float]:
    frequency = request.sampling.frequency_penalty
    presence = request.sampling.presence_penalty
    if not (frequency or presence):
        return {}
    return {token: count * frequency + presence for token, count in Counter(request.reply).items()}


def _sparse(by_row: Sequence[Mapping[int, float]], device: torch.device) -> tuple[tuple[Tensor, Tensor], Tensor]:
    """Returns the rows and columns of some tokens' values, and those values."""
    rows = [row for row, values in enumerate(by_row) for _ in values]
    columns = [token for values in by_row for token in values]
    values = [value for values in by_row for value in values.values()]
    return (to_device(rows, device), to_device(columns, device)), to_device(values, device, torch.float32)


def _choose(requests: Sequence[Request], logits: Tensor) -> Tensor:
    tokens = logits.argmax(-1)
    sampling = {row: request for row, request in enumerate(requests) if request.sampling.temperature}
    if not sampling:
        return tokens
    rows = to_device(list(sampling), logits.device)
    probabilities = sampling_probabilities([request.sampling for request in sampling.values()], logits[rows])
    # One random number for each request, where `multinomial` would take one for each token of the vocabulary.
    draws = _column([request.random.random() for request in sampling.values()], logits.device)
    cumulative = probabilities.cumsum(-1)
    # A card sums in parallel, so rounding can make the sum rise at a token that has no chance.
    is_reached = (cumulative >= draws * cumulative[:, -1:]) & (probabilities > 0)
    is_found, first_reached = is_reached.max(-1)
    return tokens.index_copy(0, rows, first_reached.where(is_found, tokens[rows]))


def sampling_probabilities(params: Sequence[SamplingParams], logits: Tensor) -> Tensor:
    """Applies each row's temperature, top-k, top-p and min-p, in transformers' order."""
    logits = logits / _column([row.temperature for row in params], logits.device)
    if any(row.top_k > 0 or row.top_p < 1 for row in params):
        logits = _nucleus(params, logits)
    if any(row.min_p for row in params):
        floors = logits.amax(-1, keepdim=True) + _column([row.min_p for row in params], logits.device).log()
        logits = _not_below(logits, floors)
    return logits.softmax(-1)


def _nucleus(params: Sequence[SamplingParams], logits: Tensor) -> Tensor:
    """Applies top-k and then top-p. It sorts no more of the vocabulary than the largest k."""
    device = logits.device
    size = logits.shape[1]
    counts = [min(row.top_k, size) if row.top_k > 0 else size for row in params]
    width = max(count for count, row in zip(counts, params, strict=True) if row.top_k > 0 or row.top_p < 1)
    best = logits.topk(width).values

    count_column = to_device(counts, device)[:, None]
    kth_best = best.gather(1, count_column.clamp(max=width) - 1)
    logits = _not_below(logits, kth_best.where(count_column < size, -torch.inf))
    if all(row.top_p == 1 for row in params):
        return logits

    top_p = _column([row.top_p for row in params], device)
    probabilities = (best - logits.logsumexp(-1, keepdim=True)).exp_()
    mass_before = probabilities.cumsum(-1).sub_(probabilities)
    kept = (mass_before < top_p).sum(-1, keepdim=True).clamp(min=1)
    return _not_below(logits, best.gather(1, kept - 1).where(top_p < 1, -torch.inf))


def _not_below(logits: Tensor, floors: Tensor) -> Tensor:
    return logits.masked_fill(logits < floors, -torch.inf)


def _column(values: list[float], device: torch.device) -> Tensor:
    return to_device(values, device, torch.float32)[:, None]


def _asked_logprobs(
    requests: Sequence[Request], logits: Tensor, normalizers: Tensor, chosen: Tensor
) -> dict[int, tuple[float, list[tuple[int, float]]]]:
    """Returns, for each row that asks, the model's own log-probability of its token, and of the likeliest tokens."""
    counts = {row: request.top_logprobs for row, request in enumerate(requests) if request.top_logprobs is not None}
    if not counts:
        return {}
    rows = to_device(list(counts), logits.device)
    of_chosen = (logits.gather(1, chosen[:, None]) - normalizers)[rows, 0].tolist()
    listed: list[list[tuple[int, float]]] = [[] for _ in counts]
    if most := max(counts.values()):
        top = logits[rows].topk(most)
        pairs = zip(top.indices.tolist(), (top.values - normalizers[rows]).tolist(), strict=True)
        listed = [list(zip(ids, values, strict=True)) for ids, values in pairs]
    return {row: (of_chosen[place], listed[place][:count]) for place, (row, count) in enumerate(counts.items())}
