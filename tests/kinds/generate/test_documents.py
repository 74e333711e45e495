"""From documents to passages, and from those to questions that they support."""

import io
import json
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tests.kinds.generate.stand_in import said, teacher_at_url, written
from tests.support import run, tiny_training
from webui.core.problems import ProblemError
from webui.data.report import rejects
from webui.data.sources import documents
from webui.kinds.generate.prompts import documents_of
from webui.kinds.generate.questions import has_its_words_in
from webui.kinds.generate.spec import GenerateSpec

SENTENCE = "Orders over 50 euros ship free from Rotterdam."
CHINESE = "订单满五十欧元即可从鹿特丹免费发货，退货期限是三十天，商品必须没有使用过。"


def docx(text):
    content = io.BytesIO()
    namespace = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(
            "[Content_Types].xml", '<Types xmlns="http://schemas.openxmlformats.org/package/2006/content-types"/>'
        )
        body = f"<w:body><w:p><w:r><w:t>{text}</w:t></w:r></w:p></w:body>"
        archive.writestr("word/document.xml", f'<w:document xmlns:w="{namespace}">{body}</w:document>')
    return content.getvalue()


def pdf(text):
    stream = f"BT /F1 12 Tf 72 700 Td ({text}) Tj ET"
    objects = [
        "<< /Type /Catalog /Pages 2 0 R >>",
        "<< /Type /Pages /Kids [3 0 R] /Count 1 >>",
        "<< /Type /Page /Parent 2 0 R /MediaBox [0 0 612 792] /Contents 4 0 R"
        " /Resources << /Font << /F1 5 0 R >> >> >>",
        f"<< /Length {len(stream)} >>\nstream\n{stream}\nendstream",
        "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica >>",
    ]
    numbered = "".join(f"{number} 0 obj\n{body}\nendobj\n" for number, body in enumerate(objects, 1))
    return f"%PDF-1.4\n{numbered}trailer\n<< /Root 1 0 R >>\n%%EOF\n".encode()


def scan():
    content = io.BytesIO()
    Image.new("RGB", (20, 20)).save(content, "PDF")
    return content.getvalue()


def texts_in(path):
    return [passage.text for passage in documents.passages(str(path), None, [])]


@pytest.mark.parametrize(
    ("name", "content", "text"),
    [
        ("a.PDF", pdf(SENTENCE), SENTENCE),
        ("a.docx", docx(CHINESE), CHINESE),
        ("a.html", f"<script>x()</script><p>{SENTENCE}<img src='a.png'></p>".encode(), SENTENCE),
        ("a.htm", f'<meta charset="gbk"><p>{CHINESE}</p>'.encode("gbk"), CHINESE),
        ("a.md", f"{CHINESE}\r\n".encode("utf-16"), CHINESE),
    ],
    ids=lambda value: value if len(value) < 8 else "",
)
def test_each_format_gives_its_text_alone_and_in_a_zip(tmp_path, name, content, text):
    (tmp_path / name).write_bytes(content)
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        archive.writestr(f"folder/{name}", content)
        archive.writestr(f"__MACOSX/._{name}", b"\0")
    assert texts_in(tmp_path / name) == texts_in(tmp_path / "all.zip") == [text]


@pytest.mark.parametrize(
    ("name", "content", "key"),
    [
        ("a.pdf", b"Not a PDF", "unreadable_data.document"),
        ("a.docx", docx(SENTENCE)[:200], "unreadable_data.document"),
        ("a.docx", docx("a" * 2**27), "too_large.unpacked"),
    ],
    ids=["pdf", "docx", "bomb"],
)
def test_a_damaged_document_is_refused_by_name(tmp_path, name, content, key):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ProblemError, match=name) as raised:
        texts_in(tmp_path / name)
    assert raised.value.problem.key == key


def test_a_readme_beside_a_table_is_no_document(tmp_path):
    (tmp_path / "README.md").write_text(SENTENCE)
    assert documents.find(str(tmp_path)) == ["README.md"]
    (tmp_path / "train.csv").write_text("text\nHello\n")
    assert documents.find(str(tmp_path)) == []


@given(
    st.lists(st.sampled_from(["word ", "字" * 150, "x" * 700, ". ", "。", "\n", "\n\n", "# Title\n\n"]), max_size=40)
)
def test_passages_lose_no_word_and_stay_small(pieces):
    text = "".join(pieces)
    passages = list(documents.split(text))
    assert [*filter(str.isalnum, "".join(passages))] == [*filter(str.isalnum, text)]
    assert all(len("".join(passage.split()).encode()) <= 1400 for passage in passages)


@pytest.mark.parametrize(
    ("passage", "question", "answer", "is_there"),
    [
        (SENTENCE, "Where do orders ship from?", "Orders ship from Rotterdam.", True),
        (SENTENCE, "Where do orders ship from?", "Orders ship from Hamburg.", False),
        (SENTENCE, "Which orders ship free?", "Those over 500 euros from Rotterdam.", False),
        (SENTENCE, "Do orders ship free?", "Yes.", False),
        (CHINESE, "退货期限是多久？", "退货期限是三十天。", True),
        (CHINESE, "从哪里发货？", "从上海发货。", False),
    ],
)
def test_an_answer_must_have_its_words_and_numbers_in_the_passage(passage, question, answer, is_there):
    assert has_its_words_in(passage, question, answer) is is_there


def test_only_the_pairs_that_a_passage_supports_are_kept_and_they_train(manager, base, tmp_path):
    pairs = {"From where?": "Rotterdam", "From which port?": "Hamburg", "What do orders cost?": "50 euros"}

    def reply(text, _):
        if text == SENTENCE:
            return said(json.dumps({"pairs": [{"question": key, "answer": value} for key, value in pairs.items()]}))
        return said(json.dumps({"supported": "cost" not in text}))

    folder = tmp_path / "manuals"
    folder.mkdir()
    (folder / "shipping.pdf").write_bytes(pdf(SENTENCE))
    (folder / "scan.pdf").write_bytes(scan())
    with teacher_at_url(reply) as (url, _):
        job = run(manager, GenerateSpec(teacher=url, data=str(folder), name="questions"))
        only_a_scan = run(manager, GenerateSpec(teacher=url, data=str(folder / "scan.pdf"), name="none"))
    [(question, answer, origin)] = written(job)
    assert (question, answer, origin["passage"], origin["source"]) == (
        "From where?",
        "Rotterdam",
        SENTENCE,
        "shipping.pdf §1",
    )
    assert [reject.params["answer"] for reject in rejects.of_job(job.folder)] == ["Hamburg", "50 euros"]
    assert job.state.problems[0].params == {"files": ["scan.pdf"]}
    assert (only_a_scan.status, only_a_scan.state.problems[0].key) == ("failed", "no_rows.no_text")
    assert run(manager, tiny_training(base, "m", data=job.state.output)).state.verdict == "pass"


@pytest.mark.parametrize(
    ("passage", "options", "is_document"),
    [
        ("Orders over fifty dollars ship free. " * 5, {}, True),
        ("Orders over fifty dollars ship free. " * 5, {"labels": "a,b"}, False),
        ("Orders over fifty dollars ship free. " * 5, {"instruction": "Translate it."}, False),
        ("I have waited for a long time now. " * 5 + "Where is my order?", {}, False),
        ("Write a poem about rain.", {}, False),
    ],
)
def test_a_text_file_of_prose_is_a_document_and_one_of_requests_is_not(tmp_path, passage, options, is_document):
    (file := tmp_path / "a.txt").write_text(f"{passage}\n\n" * 3)
    assert bool(documents_of(GenerateSpec(teacher="a", data=str(file), name="a", **options))) == is_document
