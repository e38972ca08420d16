import csv
import io
import subprocess
import sys

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from gateway import GatewayError
from gateway.engines.classifier.text import normalise
from gateway.moderation.dataset import (
    Example,
    Layout,
    parse_examples,
    read_examples,
    read_label,
    write_examples,
)

CHINESE = "text,label\n加微信领红包,广告\n今天下雨,正常\n免費領取,廣告\n"


def pairs(dataset):
    return [(each.text, each.is_ad) for each in dataset.examples]


def read(path, content, *columns, **options):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return pairs(read_examples(path, *columns, **options))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", 'text,label\n"Buy, now",ad\nhé,normal\n'),
        ("a.csv", "\ufeffLabel ; TEXT\r\nSpam;Buy, now\r\n;\r\n\r\nHAM ;hé\r\n"),
        ("a.csv", 'My spam, May;;\nsep=;\n;id;text;label\n;1;"Buy, now";1\n;2;hé;0;;\n'),
        ("a.TSV", "text\tlabel\rBuy, now\t1.0\rtext\tlabel\rhé\tFALSE"),
        ("a.JSONL", '\ufeff{"Text": "Buy, now", "label": 1}\r\n\n{"text": "hé", "label": false}'),
    ],
)
def test_files_as_people_save_them(tmp_path, name, content):
    assert read(tmp_path / name, content) == [("Buy, now", True), ("hé", False)]


def test_other_column_names(tmp_path):
    assert read(tmp_path / "a.csv", "v1,v2\nspam,Buy", "V2", "v1") == [("Buy", True)]


def test_the_text_is_raw_and_its_lot_is_that_of_the_normalised_text():
    text = "ＢＵＹ\u200b\n now "
    dataset = parse_examples(f'text,label\n"{text}",ad'.encode(), "mine", Layout(), is_json=False)
    assert dataset.examples == [Example(text, True, "mine", 2)]
    assert dataset.examples[0].lot == 0xA7219A05 / 2**32


@pytest.mark.parametrize(
    ("is_json", "content"),
    [
        (False, "text,label\n,ad\n\u200b ,normal\n,\nHi,ad"),
        (True, '{"text":null,"label":1}\n{"text":" ","label":0}\n{"text":"Hi","label":1}'),
    ],
)
def test_rows_without_text_are_counted(is_json, content):
    dataset = parse_examples(content.encode(), "mine", Layout(), is_json=is_json)
    assert (pairs(dataset), dataset.skipped) == ([("Hi", True)], 2)


def test_labels():
    words = [" AD ", "广告", "廣告", "正常", "０", "maybe", ""]
    assert list(map(read_label, words)) == [True, True, True, False, False, None, None]


@pytest.mark.parametrize("encoding", ["utf-8", "gbk", "utf-16", "utf-16-le", "utf-16-be"])
def test_other_encodings(tmp_path, encoding):
    found = read(tmp_path / "a.csv", CHINESE.encode(encoding), encoding=encoding)
    assert found == [("加微信领红包", True), ("今天下雨", False), ("免費領取", True)]


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
@pytest.mark.parametrize(
    "content",
    [
        CHINESE.encode("gbk"),
        CHINESE.encode("utf-16"),
        "text,label\nHi,ad".encode("utf-16-le"),
        "\ntext,label\nHi,ad".encode("utf-16-be"),
    ],
)
def test_the_refusal_of_another_encoding_names_the_flag(tmp_path, name, content):
    with pytest.raises(GatewayError, match=r"is not UTF-8.*--encoding"):
        read(tmp_path / name, content)


@pytest.mark.parametrize("encoding", ["klingon", "base64", "a\0"])
def test_an_unknown_encoding(tmp_path, encoding):
    with pytest.raises(GatewayError, match="is not a text encoding"):
        read(tmp_path / "a.csv", CHINESE, encoding=encoding)


@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize(
    "content",
    [
        'text|label\nHi|ad\n"Buy|ad\nHello|normal\nIt is 5"|normal\n',
        'label|text\n1|Hi\n1|"Buy\n0|It is 5"\n',
        'id|text|label|note\n1|Hi|广告\n2|"Buy|广告\n\n3|It is 5"|正常\n',
        'text|label|note\nHi|ad|\nBuy|ad|"sure\nHello|normal|so"\n',
        'text|label\nHi|ad\n"Buy|ad\nHe said "no" twice|normal\n',
        'text|label\nHi|ad\n"Buy|ad\nHello|normal\n',
    ],
)
def test_a_stray_quote_is_never_silent(tmp_path, content, delimiter):
    with pytest.raises(GatewayError, match=r"row 3: a stray quote.*double each one"):
        read(tmp_path / "a.csv", content.replace("|", delimiter))


@pytest.mark.parametrize("text", ["Buy,\nnow", "Well, no\nthanks, 1", "Pick:\na,ad\nb,normal\nok"])
@pytest.mark.parametrize("layout", ['text,label\n"{}",ad\n', 'label,text\nad,"{}"\n'])
def test_a_text_of_several_lines_is_not_taken_for_rows(tmp_path, layout, text):
    assert read(tmp_path / "a.csv", layout.format(text)) == [(text, True)]


@given(
    st.lists(st.text('a,;"\t\n\r|é ', min_size=1).filter(str.strip), min_size=1),
    st.sampled_from(",;\t"),
)
def test_any_text_survives(texts, delimiter):
    file = io.StringIO(newline="")
    rows = [["text", "label"], *([text, "ad"] for text in texts)]
    csv.writer(file, delimiter=delimiter).writerows(rows)
    dataset = parse_examples(file.getvalue().encode(), "any", Layout(), is_json=False)
    # Spaces between a delimiter and an unquoted text are layout.
    assert [each.text.lstrip(" ") for each in dataset.examples] == [t.lstrip(" ") for t in texts]


AWKWARD = [*"'\"=+-@＝,;|\t\r\n \0\ufeff\u2028\ud83d\\", "ad", ",ad\n", "normal", "text", "label"]
ANY_TEXT = st.lists(st.sampled_from(AWKWARD) | st.characters()).map("".join).filter(normalise)


@settings(max_examples=500)
@given(st.lists(st.tuples(ANY_TEXT, st.booleans()), min_size=1), st.booleans())
@example([("a,ad\nb,normal\nc,ad,d", True), ("'=1", False), ("'tis", False)], False)
def test_an_export_is_read_back_exactly(rows, is_json):
    data = write_examples(rows, is_json=is_json)
    assert pairs(parse_examples(data, "export", Layout(), is_json=is_json)) == rows


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(1)", "\t=1", "\r1", "  =1", "＝1"])
def test_an_exported_csv_holds_no_formula(text):
    expected = f'\ufeff"text","label"\r\n"\'{text}","ad"\r\n"你好","normal"\r\n'
    assert write_examples([(text, True), ("你好", False)], is_json=False) == expected.encode()


def test_it_loads_no_numpy():
    code = "import sys, gateway.moderation.dataset; print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "Title\ntext,label\n\nHi,maybe", "row 4: the label 'maybe'"),
        ("a.csv", "label,text\nad,Buy, now", "row 2: more cells"),
        ("a.csv", "text,label,Text\na,ad,b", "two columns"),
        ("a.csv", "body,kind\nHi,ad", "--text-column"),
        ("a.csv", "text,label\n", "no rows"),
        ("a.csv", "text,label\n,ad", "no rows with text"),
        ("a.jsonl", '{"text": "Hi", "label": "ad"}\n{"text": "Hi"', "row 2"),
        ("a.jsonl", '{"body": "Hi", "label": "ad"}', "--text-column"),
    ],
)
def test_a_mistake_is_named(tmp_path, name, content, cause):
    with pytest.raises(GatewayError, match=cause):
        read(tmp_path / name, content)
