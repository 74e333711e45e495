import json

from openai import OpenAI

from tests.support import SYSTEM, copy_models, run, tuneproof
from webui.data.dataset import SAMPLE, glance
from webui.specs import DataOptions, DeploySpec


def test_exact_match_agrees_with_a_count_made_one_by_one_with_openais_client(manager, trained, tmp_path):
    copy_models(trained, manager, "merged")
    (file := tmp_path / "rows.csv").write_text(SAMPLE.read_text() + "Where is my parcel?,Something else\n")
    rows, served = glance(DataOptions(data=str(file), system=SYSTEM)).rows, run(manager, DeploySpec(model="merged"))
    chat = OpenAI(base_url=served.state.url, api_key="unused").chat.completions
    replies = [
        chat.create(model="merged", messages=row.messages[:-1], max_tokens=30).choices[0].message.content
        for row in rows
    ]
    right = sum(reply.strip() == row.messages[-1]["content"] for reply, row in zip(replies, rows, strict=True))

    file.write_text(file.read_text() + "x y " * 5000 + ",Team: a\nBeyond the limit?,Team: a\n")
    result = json.loads(tuneproof(manager, "eval", "merged", "--data", file, "--limit", 66, "--json").stdout)
    assert 30 < right < 65 and result["metrics"] == {"exact_match": right / 66, "rows": 66}
    assert [each["code"] for each in result["problems"]] == ["row_too_long"]
