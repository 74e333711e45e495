"""Learning from a teacher's stored probabilities."""

import shutil

import pytest
import torch
from transformers import AutoModelForCausalLM

from tests import tiny
from tests.support import SYSTEM, copy_models, fix_of, in_this_process, run, tiny_training, weights
from webui.core.events import Events, Run
from webui.core.problems import ProblemError
from webui.data.tokenize.chat_format import IGNORED
from webui.forward import proving
from webui.forward.micro_batching import MicroBatching
from webui.forward.passes import Passes
from webui.kinds.evaluate.spec import EvalSpec
from webui.training.batching import Batcher
from webui.training.distillation import TOP_TOKENS
from webui.training.inputs import load_inputs
from webui.training.objective import TrainingSetup, objectives

DISTILL = objectives()["distill"]


def plain_loss(student, teacher, examples, tokens):
    """Each row goes through both models alone, and the divergence is taken from probabilities."""
    divergences = []
    for example in examples:
        ids = torch.tensor([example.ids])
        is_trained = torch.tensor(example.labels[1:]) != IGNORED
        theirs = teacher(ids).logits[0, :-1][is_trained, :tokens].double().softmax(-1).detach()
        ours = student(ids).logits[0, :-1][is_trained].double().softmax(-1)
        top, top_ids = theirs.topk(TOP_TOKENS)
        our_top = ours.gather(1, top_ids)
        rest, our_rest = 1 - top.sum(1), 1 - our_top.sum(1)
        divergences.append((top * (top / our_top).log()).sum(1) + rest * (rest / our_rest).log())
    return torch.cat(divergences).mean()


@pytest.mark.parametrize("path", ["tree", "sliced", "plain"])
def test_the_loss_and_its_gradients_are_a_plain_implementations(manager, trained, base, tmp_path, path):
    teacher_folder = copy_models(trained, manager, "merged")
    job = Run(manager.workspace, tmp_path, Events(tmp_path))
    inputs = load_inputs(tiny_training(base, "m", objective="distill", teacher="merged", system=SYSTEM), job, tmp_path)
    DISTILL.compute_first(inputs, job)
    ours, theirs, teacher = (
        AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32) for folder in (base, base, teacher_folder)
    )
    indices = range(0, 48, 2)
    examples = [inputs.data.train[index] for index in indices]
    passes = Passes(ours)
    passes.micro_batching = MicroBatching(max_tokens=400)
    if path == "tree":
        assert proving.use_tree_if_exact(passes, examples, 100) is None
    elif path == "sliced":
        assert proving.use_sliced_loss_if_exact(passes, examples) is None

    loss = DISTILL.loss(Batcher(passes, inputs.data.train), TrainingSetup(None, job, None, None, None))
    loss.before_training()
    micro_batch_losses = loss.step_losses(ours, indices)
    our_loss = sum(micro_batch_loss() for micro_batch_loss in micro_batch_losses)
    our_loss.backward()
    their_loss = plain_loss(theirs, teacher, examples, len(inputs.chat.tokenizer))
    their_loss.backward()

    assert len(micro_batch_losses) > 1 and their_loss > 1
    torch.testing.assert_close(our_loss, their_loss.float())
    for our_weight, their_weight in zip(ours.parameters(), theirs.parameters(), strict=True):
        torch.testing.assert_close(our_weight.grad, their_weight.grad, atol=1e-5, rtol=1e-3)


def test_a_student_comes_to_answer_like_its_teacher_and_is_set_beside_it(manager, trained, base):
    copy_models(trained, manager, "tuned")
    job = run(manager, tiny_training(base, "student", objective="distill", teacher="tuned"))
    assert job.spec.system == SYSTEM  # which the teacher needs
    (_, first_loss), *_, (_, last_loss) = job.state.curves["held_out"]
    assert job.state.verdict == "pass" and last_loss < first_loss / 5
    assert job.state.report.replies[0].tuned.startswith("Team: ")
    compared = run(manager, EvalSpec(model="student")).result.evaluation
    assert [contender.name for contender in compared.side_by_side.contenders] == ["student", "tuned", "tiny-base"]

    of_itself = in_this_process(
        manager, tiny_training(base, "same", objective="distill", teacher=str(base), max_steps=1)
    )
    assert of_itself.curves["held_out"][0][1] < 0.1  # the student has spare embeddings, which the teacher's tokens lack


@pytest.mark.slow
def test_a_resume_needs_no_teacher_and_two_processes_learn_what_one_does(manager, trained, base):
    folder = copy_models(trained, manager, "merged")
    spec = tiny_training(base, "one", objective="distill", teacher="merged", max_steps=4, learning_rate=1e-3)
    spec = spec.changed(system="Be brief.")
    state = in_this_process(manager, spec)
    assert "prompt_mismatch.teacher_system" in [problem.key for problem in state.problems]
    assert run(manager, spec.changed(name="two", processes=2)).status == "succeeded"
    models = manager.workspace.models
    learned = weights(models / "one")
    torch.testing.assert_close(weights(models / "two"), learned, atol=1e-4, rtol=1e-2)

    for gone in (folder, models / "one", manager.workspace.jobs / "train-one/checkpoints"):
        shutil.rmtree(gone)
    in_this_process(manager, spec)
    torch.testing.assert_close(weights(models / "one"), learned)


def test_a_teacher_with_another_tokenizer_is_offered_to_write_the_answers(manager, base, tmp_path):
    other = tiny.make_model(tmp_path / "other", tokenizer=tiny.sentence_piece_tokenizer())
    job = run(manager, tiny_training(base, "m", objective="distill", teacher=str(other)))
    problem = job.state.problems[0]
    assert (job.status, problem.key) == ("failed", "tokenizer_mismatch.teacher")
    offered = manager.submit(fix_of(problem)).spec
    assert (offered.kind, offered.teacher, offered.data) == ("generate", str(other), job.spec.data)


@pytest.mark.parametrize(
    ("options", "key"),
    [
        ({"objective": "distill"}, "invalid_option.missing"),
        ({"teacher": "a/b"}, "invalid_option.together"),
        ({"objective": "distill", "teacher": "a/b", "replay": 0.2}, "invalid_option.together"),
        ({"objective": "distill", "teacher": "http://127.0.0.1:9/v1"}, "invalid_option.served_teacher"),
    ],
)
def test_options_that_cannot_distil_are_refused(manager, base, options, key):
    with pytest.raises(ProblemError) as raised:
        manager.submit(tiny_training(base, "m", **options))
    assert raised.value.problem.key == key
