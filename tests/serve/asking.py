"""Ask the built-in engine's model in this process."""

from tests.support import wait_for
from tests.tiny import END
from webui.serve.protocol.requests import CompletionRequest


def replies(model, prompts, tokens=40, names=None, **sampling):
    """The steps of each, and the order in which they came."""
    order, made = [], []
    for number, prompt in enumerate(prompts):
        name = names[number] if names else "m"
        options = {"logit_bias": {END: -100}, "logprobs": 0} | sampling
        asked = CompletionRequest(model=name, prompt=prompt, max_tokens=tokens, **options)
        made.append(model.generation(prompt, asked, 0))
        made[-1].emit = lambda step, number=number: order.append((number, step))
        model.start(made[-1])
    wait_for(lambda: len(order) == tokens * len(prompts), 120)
    return [[step for owner, step in order if owner == number] for number in range(len(prompts))], [n for n, _ in order]


PROMPTS = [[*range(10, 90), *range(100, 100 + 3 * number)] for number in range(6)]


def start_reply(model, prompt, tokens, on_step):
    asked = CompletionRequest(model="m", prompt=prompt, max_tokens=tokens, logit_bias={END: -100})
    generation = model.generation(prompt, asked, 0)
    generation.emit = on_step
    model.start(generation)
    return generation
