"""A teacher's likeliest tokens at each trained position. They are computed once, before the student is loaded."""

import hashlib
import shutil
from array import array
from collections.abc import Sequence
from functools import partial
from itertools import chain, islice
from pathlib import Path

import numpy as np
import torch

from webui.core.events import Run
from webui.core.problems import error, warning
from webui.core.workspace import flush, write_json
from webui.data.tokenize.chat_format import ChatFormat, Example
from webui.forward import proving
from webui.forward.passes import Passes, sum_by_row
from webui.models import load
from webui.models.backend import to_device
from webui.models.folder import read_card, text_config
from webui.models.locate import Source, fetch, identity_of
from webui.models.prompting.tokenizer import load_format
from webui.models.size.sizes import sizes_of
from webui.training.inputs import TrainingInputs
from webui.training.objectives.sft import count_trained_tokens
from webui.training.result import TEACHER_FILE

TOP_TOKENS = 32
_FOLDER = "teacher"
# A position's line in the file. The last log-probability is that of all other tokens together.
_POSITION = np.dtype([("ids", np.int32, TOP_TOKENS), ("logprobs", np.float32, TOP_TOKENS + 1)])
_EXAMPLES_AT_ONCE = 64
_PROOF_EXAMPLES = 8
_SPELLING_TEST = "Tuneproof spells 12345 and 你好  alike.\n"


def _key(example: Example) -> int:
    digest = hashlib.blake2b(array("q", example.ids + example.labels), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)


def _coarse_logprobs(logits: torch.Tensor, top_ids: torch.Tensor) -> torch.Tensor:
    """Returns the log-probabilities of the given tokens, and last that of all the others."""
    others = logits.scatter(1, top_ids, -torch.inf).logsumexp(1, keepdim=True)
    return torch.cat([logits.gather(1, top_ids), others], 1).log_softmax(1)


def _divergence(logits: torch.Tensor, top_ids: torch.Tensor, teacher_logprobs: torch.Tensor) -> torch.Tensor:
    teacher_logprobs = teacher_logprobs.to(logits.device)
    student_logprobs = _coarse_logprobs(logits, top_ids.to(logits.device))
    return (teacher_logprobs.exp() * (teacher_logprobs - student_logprobs)).sum(1)


class StoredTeacher:
    def __init__(self, job_folder: Path) -> None:
        folder = job_folder / _FOLDER
        self._positions = np.memmap(folder / "positions.bin", _POSITION, mode="r")
        self._keys, self._starts = np.load(folder / "index.npy")  # by key

    def _positions_of(self, example: Example) -> np.ndarray:
        key = _key(example)
        place = min(int(self._keys.searchsorted(key)), len(self._keys) - 1)
        if self._keys[place] != key:
            raise error("prompt_mismatch.stored_teacher")
        start = self._starts[place]
        return self._positions[start : start + count_trained_tokens([example])]

    def divergences(self, passes: Passes, model: torch.nn.Module, examples: Sequence[Example]) -> torch.Tensor:
        """Runs one micro-batch through the student, and returns each example's summed divergence."""
        positions = np.concatenate([self._positions_of(example) for example in examples])
        top_ids = to_device(positions["ids"].astype(np.int64), passes.model.device)
        logprobs = to_device(positions["logprobs"].copy(), passes.model.device)
        return sum_by_row(passes.from_logits(model, examples, _divergence, top_ids, logprobs), examples)


def store_teacher(inputs: TrainingInputs, run: Run) -> None:
    """A resumed job finds them stored, and does not load the teacher again."""
    if _is_stored(inputs, run.folder):
        return
    request = inputs.request
    assert request.teacher
    source = fetch(request.teacher, run, request.trust_remote_code)
    _require_fitting(source, inputs, run)
    run.events.phase("distilling")
    draft = run.folder / f".{_FOLDER}"
    for folder in (draft, run.folder / _FOLDER):
        shutil.rmtree(folder, ignore_errors=True)
    draft.mkdir()
    _write_positions(source, inputs, draft, run)
    load.release_memory()
    write_json(run.folder / TEACHER_FILE, {"identity": identity_of(request.teacher, run.workspace)})
    flush(draft)
    draft.rename(run.folder / _FOLDER)


def _is_stored(inputs: TrainingInputs, job_folder: Path) -> bool:
    """A template that writes the date gives other tokens on another day."""
    index = job_folder / _FOLDER / "index.npy"
    if not index.exists():
        return False
    keys, _ = np.load(index)
    return bool(np.isin([_key(example) for example in chain(inputs.data.train, inputs.data.held_out)], keys).all())


def _require_fitting(source: Source, inputs: TrainingInputs, run: Run) -> None:
    """Raises unless the teacher can read the student's tokens, and warns if they are not what it is used to."""
    request = inputs.request
    assert request.teacher
    name = Path(request.teacher).name
    chat = load_format(source)
    if not _spell_alike(chat, inputs.chat):
        raise error("tokenizer_mismatch.teacher", teacher=name, model=Path(request.model).name)
    if inputs.data.has_images:
        raise error("model_unsupported.distil_images")
    context = sizes_of(source.weights).context
    if inputs.data.lengths.longest > context:
        raise error("row_too_long.teacher", teacher=name, limit=context, action=request.changed(max_length=context))

    question = [{"role": "user", "content": "Hi"}]
    if chat.render(question, reply=True) != inputs.chat.render(question, reply=True):
        run.events.problem(warning("prompt_mismatch.teacher_template", teacher=name))
    own_system = read_card(source.folder).system
    if own_system and own_system != inputs.data.system:
        run.events.problem(warning("prompt_mismatch.teacher_system", teacher=name))


def _spell_alike(teacher: ChatFormat, student: ChatFormat) -> bool:
    same_vocabulary = teacher.tokenizer.get_vocab() == student.tokenizer.get_vocab()
    return same_vocabulary and teacher.encode(_SPELLING_TEST) == student.encode(_SPELLING_TEST)


def _likeliest(logits: torch.Tensor, vocabulary_size: int) -> torch.Tensor:
    """Returns each position's likeliest ids, and then their log-probabilities. float32 holds any id exactly."""
    logits = logits[:, :vocabulary_size]  # each model pads its embeddings in a way of its own
    top_ids = logits.topk(TOP_TOKENS).indices
    return torch.cat([top_ids.float(), _coarse_logprobs(logits, top_ids)], 1).cpu()


@torch.no_grad()
def _write_positions(source: Source, inputs: TrainingInputs, folder: Path, run: Run) -> None:
    data = inputs.data
    precision = load.serving_precision(source)
    passes = Passes(load.load_model(source, precision))
    first_examples = list(islice(data.train, _PROOF_EXAMPLES))
    if proving.use_tree_if_exact(passes, first_examples, data.lengths.longest):
        proving.use_sliced_loss_if_exact(passes, first_examples)
    vocabulary_size = min(len(inputs.chat.tokenizer), text_config(inputs.source.weights)["vocab_size"])
    likeliest = partial(_likeliest, vocabulary_size=vocabulary_size)

    total = len(data.train) + len(data.held_out)
    examples = chain(data.train, data.held_out)
    starts: dict[int, int] = {}  # by the example's key
    written = 0
    with (folder / "positions.bin").open("wb") as file:
        for done in range(0, total, _EXAMPLES_AT_ONCE):
            run.events.progress(done, total)
            by_key = {_key(example): example for example in islice(examples, _EXAMPLES_AT_ONCE)}
            for micro_batch in passes.split([example for key, example in by_key.items() if key not in starts]):
                values = passes.from_logits(passes.model, micro_batch, likeliest).numpy()
                if not np.isfinite(values).all():
                    raise error("not_finite.output", precision=precision)
                positions = np.empty(len(values), _POSITION)
                positions["ids"] = values[:, :TOP_TOKENS]
                positions["logprobs"] = values[:, TOP_TOKENS:]
                file.write(positions.tobytes())
                for example in micro_batch:
                    starts[_key(example)] = written
                    written += count_trained_tokens([example])
    np.save(folder / "index.npy", np.array(sorted(starts.items()), np.int64).T)
