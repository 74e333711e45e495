"""What jobs do with a model, on the stand-in card, through the product's own code."""

import random
from dataclasses import dataclass
from types import SimpleNamespace

import torch
from safetensors.torch import save_file

from tests import tiny
from tests.cards import stand_in
from webui.core.events import Events, Run
from webui.data.conversation import Conversation
from webui.data.tokenize.chat_format import IGNORED, Example
from webui.forward import proving
from webui.forward.passes import Passes
from webui.generation.batch import ContinuousBatch
from webui.generation.engine import GenerationEngine
from webui.generation.request import Request, SamplingParams
from webui.models.device_profile import CARD
from webui.models.locate import Source
from webui.models.prompting.tokenizer import load_format
from webui.models.size.memory import WANTED_CACHE_TOKENS
from webui.models.size.shape import shape_of
from webui.system.devices import Device
from webui.training import settings
from webui.training.analysis.answering import Answerer
from webui.training.batching import Batcher
from webui.training.config import TrainSpec
from webui.training.learn import prepare_passes
from webui.training.memory import estimation
from webui.training.model.lora import add_adapter
from webui.training.objective import TrainingSetup
from webui.training.objectives.sft import SftLoss
from webui.training.optimizer import Optimizer
from webui.training.plan import Plan
from webui.training.rows.prepare import Prepared
from webui.verify.recording.record import record


def token_ids(count, seed):
    return random.Random(seed).choices(range(1000, 40_000), k=count)


def rows_of(count, tokens, shared=0):
    """The second half of each row's own tokens is trained."""
    sequences = [token_ids(shared, -1) + token_ids(tokens - shared, number) for number in range(count)]
    untrained = (tokens + shared) // 2
    return [Example(ids, [IGNORED] * untrained + ids[untrained:]) for ids in sequences]


def devices_of(card):
    described = Device("cuda:0", "stand-in", card.total_bytes, has_bfloat16=card.generation >= 8)
    return [described, Device("cpu", "CPU", 2**37)]


@dataclass
class Training:
    passes: Passes
    plan: Plan
    rows: list[Example]
    estimated_bytes: int

    def step(self):
        """With AdamW's moments in memory, as they are from the second step on."""
        passes = self.passes
        optimizer = Optimizer(passes.model, self.plan)
        for weight in passes.model.parameters():
            if weight.requires_grad:
                moments = {name: torch.zeros_like(weight) for name in ("exp_avg", "exp_avg_sq")}
                optimizer.adamw.state[weight] = moments | {"step": torch.ones(())}
        loss = SftLoss(Batcher(passes, self.rows), TrainingSetup(self.plan, None, None, None, None))
        with passes.mixed_precision(self.plan.precision):
            micro_batch_losses = loss.step_losses(passes.model.train(), range(len(self.rows)))
            for micro_batch_loss in micro_batch_losses:
                optimizer.backward(micro_batch_loss())
        optimizer.step()


def start_training(card, folder, rows, **options):
    """Plans a training as its worker does, loads the model, and proves and sizes its passes."""
    shape = shape_of(folder)
    data = Prepared(rows, [], [], {})
    request = TrainSpec(model=str(folder), data="rows", name="a", batch_size=len(rows), **options)
    found = estimation.choose(request, shape, data.lengths, devices_of(card))
    choices = found.spec.model_dump(include={"precision", "quantize", "sharding", "processes"})
    if estimation.makes_weights(found.spec, shape):
        choices["activation_checkpointing"] = "on"
    facts = settings.TrainingFacts(len(rows), shape.hidden, choices["precision"])
    plan = Plan.of(settings.resolve(request.changed(**choices), facts))

    model = stand_in.load(folder, "float32" if plan.is_full else plan.precision, nf4=plan.quantize == "nf4")
    if not plan.is_full:
        with stand_in.META:
            model = add_adapter(model, plan.resolved, with_experts=estimation.trains_experts(plan.resolved, shape))
    passes = Passes(model)
    inputs = SimpleNamespace(request=request, shape=shape, data=data)
    plan = prepare_passes(passes, inputs, plan, Run(None, folder, Events(folder, echo=False)))
    return Training(passes, plan, rows, found.needed_bytes)


def with_tokenizer(folder):
    """A tiny one. Its token 0 ends a reply, which is all that the stand-in ever answers."""
    tiny.make_tokenizer(eos="<|text_end|>").save_pretrained(folder)
    save_file({"weight": torch.zeros(1, dtype=torch.bfloat16)}, folder / "model.safetensors")
    source = Source(base="m", weights=folder)
    return source, load_format(source)


def conversations(count):
    def turns(number):
        question = {"role": "user", "content": f"Where is parcel {number}? " * 3}
        return [question, {"role": "assistant", "content": f"Parcel {number} is on its way."}]

    return [Conversation(turns(number)) for number in range(count)]


def score(training, chat, rows):
    """As for the task's score and the doubted rows. Returns how many tokens of answers that took."""
    engine = GenerationEngine(training.passes, len(chat.tokenizer))
    return sum(len(attempt.logprobs) for attempt in Answerer(engine, chat, 4096, 4096).attempts(rows))


def record_reference(training, source, chat, rows):
    engine = GenerationEngine(training.passes, len(chat.tokenizer))
    untuned = training.passes.model.disable_adapter
    return record(engine, untuned, chat, source, rows, None, training.plan.precision, "training")


def start_serving(folder, nf4=False):
    """Returns the batch of a server that has the whole card."""
    passes = Passes(stand_in.load(folder, nf4=nf4).requires_grad_(False))
    assert proving.use_tree_if_exact(passes, rows_of(2, 20), 4096) is None
    proving.fuse_if_exact(passes)
    engine = GenerationEngine(passes, vocabulary_size=2**20)
    assert engine.batches

    def fall_back(request):
        raise AssertionError("A request left the batch.")

    return ContinuousBatch(engine.runner, engine.capacity(WANTED_CACHE_TOKENS), CARD.serving_step_tokens, fall_back)


def add_chats(batch, prompts, **options):
    """They sample as chat models do by default. Returns them once each has its first token."""
    requests = [Request(prompt, 100, (), sampling=SamplingParams(0.7, top_p=0.9), **options) for prompt in prompts]
    for request in requests:
        batch.add(request)
    while not all(request.reply for request in requests):
        batch.step()
    return requests
