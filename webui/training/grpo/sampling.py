"""Sample replies to some rows from the model that is being trained, and have them graded."""

import random
from collections.abc import Sequence
from contextlib import ExitStack
from functools import cached_property

import torch

from webui.data.conversation import Conversation
from webui.generation.request import Request, SamplingParams
from webui.models.size.sizes import loaded_sizes
from webui.training.analysis.answering import ReplyReader
from webui.training.batching import Batcher
from webui.training.grpo.grading import Grader
from webui.training.grpo.reward_process import RepliesToGrade
from webui.training.grpo.rollouts import Rollout, RolloutGroup
from webui.training.objective import TrainingSetup


class RolloutSampler:
    def __init__(self, batcher: Batcher, rows: Sequence[Conversation], setup: TrainingSetup) -> None:
        self._batcher = batcher
        self._rows = rows
        self._setup = setup
        self._spec = setup.plan.resolved
        self._reader = ReplyReader(setup.chat)
        self._cleanup = ExitStack()

    @cached_property
    def grader(self) -> Grader:
        """The rewards are the request's, since a resume may bring a mended file."""
        return Grader(self._spec.changed(reward=self._setup.request.reward), self._cleanup)

    def close(self) -> None:
        self._cleanup.close()

    def roll_out(self, indices: Sequence[int], step: int = 0, greedy: bool = False) -> list[RolloutGroup]:
        """Samples with the weights as they are now, and has the replies graded."""
        chat = self._setup.chat
        examples = [self._batcher.examples[index] for index in indices]
        prompts = [example.ids[: example.answer_start] for example in examples]
        count = 1 if greedy else self._spec.group_size
        samples = [[self._request(prompt, greedy) for _ in range(count)] for prompt in prompts]
        assert self._setup.engine
        self._setup.engine.complete([request for group in samples for request in group])
        groups = []
        for index, prompt, replies in zip(indices, prompts, samples, strict=True):
            row = self._rows[index]
            ids = [request.reply for request in replies]
            texts = chat.tokenizer.batch_decode(ids, skip_special_tokens=True)
            answers = [self._reader.read(prompt, row.tools, reply) for reply in ids]
            ungraded = RepliesToGrade(
                row, ids, texts, [answer.text for answer in answers], step, self._setup.plan.max_steps
            )
            rollouts = [
                Rollout(
                    request.reply,
                    request.logprobs,
                    text,
                    answer.text,
                    answer.is_cut,
                    grades,
                    self.grader.total(grades),
                )
                for request, text, answer, grades in zip(
                    replies, texts, answers, self.grader.grades(ungraded), strict=True
                )
            ]
            groups.append(RolloutGroup(row, prompt, rollouts))
        return groups

    def _request(self, prompt: list[int], greedy: bool) -> Request:
        """Its seed comes from torch's generator, whose state a checkpoint keeps."""
        return Request(
            prompt,
            max_tokens=max(1, min(self._spec.max_reply_tokens, self._context - len(prompt))),
            stop_ids=self._setup.chat.stop_ids,
            sampling=SamplingParams(temperature=0 if greedy else 1),
            random=random.Random(0 if greedy else int(torch.randint(2**62, ()))),
            top_logprobs=0,
        )

    @cached_property
    def _context(self) -> int:
        return loaded_sizes(self._batcher.passes.model).context
