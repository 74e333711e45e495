import io
import json
import shutil

import openai
import pytest
import torch
from PIL import Image

from tests import pictures, support, tiny
from tests.support import (
    EN,
    codes,
    copy_models,
    fix_of,
    in_this_process,
    mock_server,
    pipeline,
    reference_of,
    run,
    tiny_training,
)
from webui.core.problems import ProblemError
from webui.data import images
from webui.data.conversation import Conversation
from webui.data.records import BadRow
from webui.data.tokenize.tokenized import Tokenized
from webui.forward.logprobs import reply_logprobs
from webui.kinds.deploy.spec import DeploySpec
from webui.kinds.evaluate.spec import EvalSpec
from webui.kinds.verify.spec import VerifySpec
from webui.models import load, spread
from webui.models.locate import find
from webui.models.prompting.tokenizer import load_format


def png(colour, seed=1000):
    pictures.draw(colour, seed).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def ask(job, url, **options):
    parts = [{"type": "image_url", "image_url": {"url": url}}, {"type": "text", "text": pictures.QUESTION}]
    chat = openai.OpenAI(base_url=job.result.url, api_key="unused", max_retries=0).chat.completions
    return chat.create(
        model=job.result.model, messages=[{"role": "user", "content": parts if url else "Hi"}], max_tokens=12, **options
    )


@pytest.fixture(scope="module")
def seeing(tmp_path_factory):
    root = tmp_path_factory.mktemp("vision")
    base, data = tiny.make_vision_model(root / "base"), pictures.make_data(root / "data")
    with support.managed(root / "workspace") as manager:
        jobs = pipeline(
            manager, tiny_training(base, "eyes", data=str(data), whole_images=True, batch_size=4, deploy=True)
        )
        assert [job.state.verdict for job in jobs] == ["pass"] * 3, [job.log_tail(2500) for job in jobs]
        yield manager, base, data, jobs[-1]


def test_a_vision_model_learns_from_pictures_and_answers_with_and_without_them(seeing):
    served = seeing[-1]
    assert codes(seeing[0].get("train-1")) == ["slow_path"]
    for colour, code in pictures.CODES.items():
        choice = ask(served, images.data_url(png(colour))).choices[0]
        assert (choice.message.content, choice.finish_reason) == (code, "stop")
    assert ask(served, None).choices[0].finish_reason in ("stop", "length")
    assert list(ask(served, images.data_url(png("red")), stream=True))[-1].choices[0].finish_reason == "stop"


def test_a_response_is_to_the_picture_too(seeing):
    served = seeing[-1].result
    responses = openai.OpenAI(base_url=served.url, api_key="unused", max_retries=0).responses
    for colour, code in pictures.CODES.items():
        image = {"type": "input_image", "image_url": images.data_url(png(colour)), "detail": "auto"}
        turn = {"role": "user", "content": [image, {"type": "input_text", "text": pictures.QUESTION}]}
        assert responses.create(model=served.model, input=[turn], max_output_tokens=12).output_text == code


def test_the_check_has_both_kinds_of_probe_and_the_processor_travels(seeing):
    merged = seeing[0].workspace.models / "eyes-merged"
    assert {probe.has_images for probe in reference_of(merged).probes} == {True, False}
    assert json.loads((merged / "processor_config.json").read_text())["image_processor"]["do_image_splitting"] is False


@pytest.mark.parametrize(("fault", "code"), [("lost", "missing_file"), ("tiles", "prompt_mismatch")])
def test_a_lost_or_changed_processor_fails_the_check(seeing, manager, fault, code):
    file = copy_models(seeing[0], manager, "eyes-merged") / "processor_config.json"
    file.unlink() if fault == "lost" else shutil.copy(seeing[1] / file.name, file)
    job = run(manager, VerifySpec(target="eyes-merged"))
    assert (job.state.verdict, codes(job)) == ("fail", [code])


def test_a_url_is_fetched_only_from_a_host_that_was_named(seeing, manager):
    asked = []

    def answer(method, path, body):
        asked.append(path)
        return (302, {"location": "/green.png"}, b"") if path == "/moved" else (200, {}, png("green"))

    with mock_server(answer) as host:
        for url in (f"{host}/green.png", str(seeing[2].with_name("0.png")), "data:image/png;base64,AAAA"):
            with pytest.raises(openai.BadRequestError, match=r"data URL|can't be read"):
                ask(seeing[-1], url)
        assert not asked
        copy_models(seeing[0], manager, "eyes")
        served = run(manager, DeploySpec(model="eyes", image_hosts=["127.0.0.1"]))
        assert ask(served, f"{host}/green.png").choices[0].message.content == "bravo"
        with pytest.raises(openai.BadRequestError):
            ask(served, f"{host}/moved")
    assert asked == ["/green.png", "/moved"]


def test_a_deployment_is_evaluated_on_its_runs_held_out_pictures(seeing):
    metrics = run(seeing[0], EvalSpec(model=seeing[-1].id)).state.metrics
    held_out_rows = seeing[0].get("train-1").state.metrics["held_out_rows"]
    assert (metrics["rows"], metrics["exact_match"], metrics["base_exact_match"]) == (held_out_rows, 1, 0)


def test_no_limit_cuts_through_an_image(seeing, manager):
    chat = load_format(find(str(seeing[1]), manager.workspace, trust_remote_code=False))
    turns = [
        ("user", "<image>A?"),
        ("assistant", "a b c d e f"),
        ("user", "And <image>?"),
        ("assistant", "g h i j k l"),
    ]
    row = Conversation([{"role": role, "content": text} for role, text in turns], images=[images.sample_image()] * 2)
    [whole], kept = chat.examples(row), 0
    for limit in range(2, len(whole.ids) + 1, 3):
        if isinstance(made := Tokenized(chat, limit, "f").add(row), list):
            kept += 1
            assert (
                made[0].ids.count(chat.processor.image_token_id) == whole.ids.count(chat.processor.image_token_id) == 40
            )
    assert kept
    with pytest.raises(ProblemError) as refused:
        in_this_process(manager, tiny_training(seeing[1], "a", data=str(seeing[2]), max_length=20))
    assert refused.value.problem.code == "row_too_long" and fix_of(refused.value.problem).max_length > 20


def test_a_text_model_says_that_it_takes_no_images(seeing, manager, base):
    with pytest.raises(ProblemError) as refused:
        in_this_process(manager, tiny_training(base, "a", data=str(seeing[2])))
    assert "this model takes none" in refused.value.problem.message(EN)


def test_a_model_spread_over_devices_is_split_only_between_blocks_and_answers_the_same(seeing, manager):
    source = find(str(seeing[1]), manager.workspace, trust_remote_code=False)
    whole = load.load_model(source, "float32")
    block = 4 * sum(each.numel() for each in spread.blocks(whole)[0].parameters())
    rooms = {"cpu": 4 * whole.num_parameters() - block // 2, "disk": 0}
    parted = load.load_model(source, "float32", placement=rooms)
    assert [name for name, place in parted.hf_device_map.items() if place == "disk"] == ["model.text_model.layers.1"]
    turns = Conversation([{"role": "user", "content": "<image>A?"}], images=[images.sample_image()]).turns()
    for messages in (turns, [{"role": "user", "content": "A?"}]):
        ids, shown = load_format(source).prompt(messages)
        torch.testing.assert_close(*(list(reply_logprobs(each, ids, [5, 6], shown)) for each in (whole, parted)))


def test_a_photo_is_upright_and_a_transparent_one_is_on_white():
    (turned := Image.Exif())[274] = 6
    Image.new("RGB", (40, 20)).save(photo := io.BytesIO(), "JPEG", exif=turned)
    Image.new("RGBA", (4, 4), (0, 0, 0, 0)).save(clear := io.BytesIO(), "PNG")
    assert images.decode(photo.getvalue()).size == (20, 40)
    assert images.decode(clear.getvalue()).getpixel((0, 0)) == (255, 255, 255)
    Image.new("1", (9000, 9000)).save(huge := io.BytesIO(), "PNG")
    for raw, reason in ((png("red")[:80], "image_unreadable"), (huge.getvalue(), "image_large")):
        with pytest.raises(BadRow) as bad:
            images.decode(raw)
        assert bad.value.reason == reason
