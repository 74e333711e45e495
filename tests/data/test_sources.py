import json
from collections import Counter
from urllib.parse import unquote

import pytest
from huggingface_hub import constants
from hypothesis import given
from hypothesis import strategies as st

from tests.data.reading import answers, archive, folder, pairs, read_file, refusal
from tests.data.test_formats import as_parquet
from tests.hub import Hub, serving
from tests.support import EN, free_port, mock_server, tuneproof
from webui.core.problems import ProblemError, parse
from webui.data import dataset
from webui.data.options import DataOptions
from webui.data.report.survey import survey
from webui.system import access
from webui.system.access import HubOptions
from webui.training.config import TrainSpec


def table(*labels):
    return "q,a\n" + "".join(f"Q{label},{label}\n" for label in labels)


@pytest.fixture(params=[folder, archive])
def place(request, tmp_path):
    return lambda files: request.param(tmp_path / "set", files)


def test_the_training_shards_are_found_and_any_other_part_can_be_named(place):
    shards = {f"data/train-0000{number}-of-00002.csv": table(number) for number in (0, 1)}
    path = place(shards | {"data/test.csv": table("t"), "README.txt": "Hi", "__MACOSX/._train.csv": "x"})
    assert answers(read_file(path)) == ["0", "1"]
    assert answers(read_file(path, data_part="data/test.csv")) == ["t"]
    assert answers(read_file(path, data_part="*")) == ["t", "0", "1"]


def test_unrelated_files_are_asked_about(place):
    assert refusal(read_file, place({"a.csv": table(1), "b.csv": table(2)})).params["parts"] == ["a.csv", "b.csv", "*"]


def test_a_zip_from_chinese_windows_keeps_its_names(tmp_path):
    path = archive(tmp_path / "a.zip", {"XXXX.csv": table(1)})
    path.write_bytes(path.read_bytes().replace(b"XXXX", "客服".encode("gbk")))
    assert read_file(path).accounts[0].file == "a.zip/客服.csv"


def test_a_name_that_could_be_utf8_is_read_like_the_other_names_in_its_zip(tmp_path):
    path = archive(tmp_path / "a.zip", {"XXXX.csv": table(1), "YYYY.csv": table(2)})
    path.write_bytes(path.read_bytes().replace(b"XXXX", "客服".encode("gbk")).replace(b"YYYY", "图片".encode("gbk")))
    assert set(refusal(read_file, path).params["parts"]) == {"客服.csv", "图片.csv", "*"}


def test_images_are_found_inside_and_never_outside(place, tmp_path):
    secret = tmp_path / "secret.png"
    secret.write_bytes(b"png")
    paths = [
        "../img/a.png",
        "img\\a.png",
        "../../secret.png",
        str(secret),
        "http://127.0.0.1/a.png",
        "C:/a.png",
        "b.png",
    ]
    rows = [{"question": "What is <image>?", "answer": "A", "images": [path]} for path in paths]
    rows.append({"question": "<image><image>", "answer": "A", "images": ["img/a.png"]})
    data = read_file(place({"img/a.png": b"png", "d/rows.jsonl": "\n".join(map(json.dumps, rows))}), skip_bad_rows=True)
    assert [row.images for row in data.rows] == [["img/a.png"]] * 2
    question = data.rows[0].as_openai()["messages"][0]
    assert [part["type"] for part in question["content"]] == ["text", "image_url", "text"]
    reasons = [reject.reason for reject in data.accounts[0].rejects]
    assert reasons == ["image_outside"] * 4 + ["image_missing", "image_marks"]


def test_no_link_and_no_member_name_leads_outside(tmp_path):
    outside = tmp_path / "outside.csv"
    outside.write_text(table("secret"))
    path = folder(tmp_path / "set", {"rows.csv": "q,a,image\nQ,A,\nR,B,link.png\n"})
    for name in ("link.png", "train.csv"):
        (path / name).symlink_to(outside)
    assert answers(read_file(path)) == answers(read_file(path, data_part="rows.csv")) == ["A"]
    assert refusal(read_file, path, data_part="train.csv").code == "ambiguous_part"
    assert answers(read_file(path / "train.csv")) == ["secret"]  # the user's own choice
    escaping = archive(tmp_path / "a.zip", {"../x.csv": table(1), "/y.csv": table(2)})
    assert refusal(read_file, escaping).key == "no_rows.no_files"


def test_a_dataset_info_entry_renames_columns_and_roles(place):
    tags = {"role_tag": "who", "content_tag": "said", "user_tag": "me", "assistant_tag": "it"}
    entries = {
        "pairs": {"file_name": "p.json", "columns": {"prompt": "x", "query": "y", "response": "z"}},
        "chats": {"file_name": "c", "formatting": "sharegpt", "columns": {"messages": "log"}, "tags": tags},
        "prose": {"file_name": "p.json", "columns": {"prompt": "z"}},
        "away": {"file_name": "../p.json"},
    }
    path = place(
        {
            "dataset_info.json": json.dumps(entries),
            "p.json": json.dumps([{"x": "Q", "y": "1", "z": "A", "system": "not listed"}]),
            "c/1.jsonl": json.dumps({"log": [{"who": "me", "said": "Q"}, {"who": "it", "said": "B"}]}),
        }
    )
    assert refusal(read_file, path).params["parts"] == list(entries)
    [row] = read_file(path, data_part="pairs").rows
    assert [message["content"] for message in row.messages] == ["Q\n1", "A"]
    assert pairs(read_file(path, data_part="chats")) == [("Q", "B")]
    assert read_file(path, data_part="prose").rows[0].text == "A"
    assert refusal(read_file, path, data_part="away").key == "missing_file.entry"
    if path.is_dir():
        assert answers(read_file(path / "dataset_info.json", data_part="chats")) == ["B"]


def test_a_dataset_on_the_hub_is_read_without_its_script_or_its_other_splits(manager, tmp_path):
    files = {
        f"{subset}/{split}-00000-of-00001.parquet": as_parquet([{"question": "Q", "answer": f"{subset} {split}"}])
        for subset in ("main", "extra")
        for split in ("train", "test")
    }
    files["sums.py"] = b"raise SystemExit"
    commit = "a" * 40
    fetched = []

    def hub(method, path, _):
        if path.startswith("/api/datasets/own/sums?"):
            siblings = [{"rfilename": name, "size": len(content)} for name, content in files.items()]
            return 200, {}, json.dumps({"id": "own/sums", "sha": commit, "siblings": siblings}).encode()
        name = unquote(path).removeprefix(f"/datasets/own/sums/resolve/{commit}/")
        if name in files:
            fetched.append(name)
            return 200, {"x-repo-commit": commit, "etag": f'"{list(files).index(name):040}"'}, files[name]
        return 404, {"x-error-code": "RepoNotFound"}, b"{}"

    with mock_server(hub) as url:

        def data(*arguments):
            return tuneproof(manager, "data", *arguments, env={"HF_ENDPOINT": url, "HF_HOME": str(tmp_path)})

        assert "extra/train-00000-of-00001.parquet" in data("own/sums").stderr
        dumped = json.loads(data("own/sums", "--data-part", "main", "--dump").stdout)
        assert dumped["messages"][1]["content"] == "main train"
        assert "no dataset of that name" in data("own/other").stderr
    assert set(fetched) == {"main/train-00000-of-00001.parquet"}


@given(st.integers(1, 12), st.integers(1, 40), st.integers(0, 5))
def test_a_count_gives_that_many_rows_each_about_as_often(read, rows, wanted, seed):
    taken = answers(read(table(*range(rows)), data_rows=str(wanted), seed=seed))
    assert len(taken) == wanted
    least = wanted // rows
    for label in range(rows):
        assert taken.count(str(label)) in (least, least + 1)
    assert answers(read(table(*range(rows)), data_rows=str(wanted), seed=seed)) == taken


def test_sources_mix_by_count_and_weight_and_the_command_says_the_same(tmp_path):
    path = folder(
        tmp_path, {"a.csv": table(*range(100)), "b#1": table("b"), "set/x.csv": table(1, 2), "set/y.csv": table(3)}
    )
    spec = parse(
        TrainSpec,
        {
            "model": "m",
            "name": "n",
            "data": str(path / "a.csv"),
            "data_rows": "0.1x",
            "mix": f"{path}/b#1\n\n{path}/set::x.csv#3x",
        },
    )
    rows = list(dataset.stream(spec, []))
    assert Counter(row.file for row in rows) == {"a.csv": 10, "b#1": 1, "set/x.csv": 6}
    assert [row.line for row in rows[:10]] != list(range(2, 12))
    assert f"'--mix={path}/set::x.csv#3x'" in spec.command()
    assert "x.csv, y.csv" in refusal(read_file, path / "a.csv", mix=[f"{path}/set"]).message(EN)


@pytest.mark.parametrize("author", [None, "Bo"])
def test_identity_rows_need_no_file_and_teach_both_languages_without_conflict(author):
    options = DataOptions(identity_name="{Ada}", identity_name_zh="小艾", identity_author=author, identity_rows=1000)
    data = dataset.read_beginning(options)
    assert len(data.rows) == 1000
    assert {question.isascii() for question, _ in pairs(data)} == {True, False}
    for question, answer in pairs(data):
        is_english = question.isascii()
        assert ("{Ada}" in answer) == is_english
        assert ("小艾" in answer) != is_english
    assert any("Bo" in answer for answer in answers(data)) == bool(author)
    assert "None" not in str(pairs(data))
    found = survey(data, options)
    assert found.conflicts.total == found.duplicates.total == 0


def test_the_survey_finds_duplicates_conflicts_overlap_and_imbalance(tmp_path):
    rows = "".join(f"Q{number},common\n" for number in range(10)) + "Q0,common\nQ1,rare\n"
    path = folder(tmp_path, {"a.csv": "q,a\n" + rows, "b.csv": "q,a\nq 2?,common\nnew,common\n"})
    options = DataOptions(data=str(path / "a.csv"), data_rows="2x", eval_data=str(path / "b.csv"))
    findings = survey(dataset.read_beginning(options), options).findings(EN)
    few_held_out = findings.pop(3)
    assert few_held_out.needs_a_look and "2, too few" in few_held_out.text and "9% to 91%" in few_held_out.text
    assert findings == [
        (True, "Repeated rows: 1. See lines 2 and 12 of a.csv."),
        (True, "Questions with conflicting answers: 1. See lines 3 and 13 of a.csv."),
        (
            True,
            "Held-out rows that are in training too, but for case or punctuation: 1 of 2. "
            "See line 4 of a.csv and line 2 of b.csv.",
        ),
        (True, '2 labels, from 22 rows ("common") to 2 ("rare").'),
    ]


@pytest.fixture
def private_dataset(manager, tmp_path, monkeypatch):
    """Serves own/sums, which has two shards, behind a token. The Settings tab names the server as its mirror."""
    monkeypatch.setenv("TUNEPROOF_HOME", str(manager.workspace.root))
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    for name in ("HF_ENDPOINT", "HF_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    shards = {f"train-{at}-of-2.parquet": as_parquet([{"question": "Q", "answer": f"A{at}"}]) for at in range(2)}
    with serving(Hub(shards)) as hub:
        hub.token = "hf_secret"
        access.remember(manager.workspace, HubOptions(mirror=hub.url), hub.token)
        yield hub


def hub_answers():
    return [row.messages[-1]["content"] for row in dataset.read_beginning(DataOptions(data="own/sums")).rows]


def test_a_hub_dataset_is_read_with_the_token_and_the_mirror_of_the_settings_tab(private_dataset, manager):
    assert hub_answers() == ["A0", "A1"]
    private_dataset.refusal = (401, {"x-error-message": 'User Access Token "laptop" is expired'}, {})
    with pytest.raises(ProblemError, match="refused your token for the dataset own/sums"):
        hub_answers()


@pytest.mark.parametrize(("source", "cause"), [("offline", "turned off"), ("huggingface", "did not serve")])
def test_without_the_hub_a_dataset_is_read_whole_from_the_cache_or_refused(
    private_dataset, manager, tmp_path, source, cause
):
    hub_answers()
    private_dataset.asked.clear()
    mirror = private_dataset.url if source == "offline" else f"http://127.0.0.1:{free_port()}"
    access.remember(manager.workspace, HubOptions(source=source, mirror=mirror), None)
    assert hub_answers() == ["A0", "A1"]
    with pytest.raises(ProblemError, match=cause):
        dataset.read_beginning(DataOptions(data="own/other"))
    next((tmp_path / "cache").rglob("train-1-of-2.parquet")).unlink()
    with pytest.raises(ProblemError, match=cause):
        hub_answers()
    assert not private_dataset.asked
