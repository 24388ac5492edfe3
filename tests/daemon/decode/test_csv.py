import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aucwatch.config.model import FieldMapping
from aucwatch.decode import Unreadable
from tests.daemon.decode.helpers import followed, from_file, limited, models, posted

CLEAN = "id,score,label\na,0.93,1\nb,1.234,0\nc,-5,1\n"
EXPECTED = [("a", 0.93, "1"), ("b", 1.234, "0"), ("c", -5, "1")]
FORMS = {
    "clean": CLEAN,
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "doubled cr": CLEAN.replace("\n", "\r\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.strip(),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs and decimal commas": CLEAN.replace(",", "\t").replace(".", ","),
    "quoted decimal commas": 'id,score,label\na,"0,93",1\nb,"1,234",0\nc,-5,1\n',
    "pipes": CLEAN.replace(",", "|"),
    "sep line": "sep=:\n" + CLEAN.replace(",", ":"),
    "padded and capitalised": CLEAN.replace(",", " , ").replace("score", "Score").replace("id", " ID"),
    "titles": "Score report\nmodel,fraud,\n,,\n\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,\n"),
    "rows of delimiters": CLEAN.replace("\n", "\n,,\n"),
    "all quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "trailing delimiter": CLEAN.replace("1\n", "1,\n"),
    "index column": ",id,score,label\n0,a,0.93,1\n1,b,1.234,0\n2,c,-5,1\n",
    "short rows": "id,score,label,note\na,0.93,1\nb,1.234,0,x\nc,-5,1\n",
    "quoted newlines": 'id,note,score,label\na,"one\ntwo, ""2""\n",0.93,1\nb,"x\na,b,c",1.234,0\nc,5" disk,-5,1\n',
    "repeated header": CLEAN.replace("b,", "\ufeffID,Score,Label\nb,"),
    "header in a new order": "id,score,label\na,0.93,1\nlabel,id,score\n0,b,1.234\n1,c,-5\n",
    "percent and exponent": "id,score,label\na,93%,1.0\nb,1234E-3,0.0\nc,\u22125,1.0\n",
    "not utf-8 where unread": CLEAN.encode().replace(b"\n", b",caf\xe9\n"),
}


@pytest.mark.parametrize("form", FORMS)
def test_as_people_save_it(form):
    for result in (posted(FORMS[form]), from_file(FORMS[form]), followed(FORMS[form], 1)):
        assert (result.column("id", "score", "label"), result.rejections) == (EXPECTED, [])


@pytest.mark.parametrize(
    ("row", "reason", "words"),
    [
        ('"x,0.5,1', "bad_syntax", "quote"),
        ('x,0.5,"1', "bad_syntax", "quote"),
        ('"x"y,0.5,1', "bad_syntax", "quote"),
        ("x,0,5,1", "bad_syntax", "4 cells"),
        ("x,NaN,1", "bad_score", "score is NaN"),
        ("x,#DIV/0!,1", "bad_score", "not a number"),
        ('x,"1,234",1', "bad_score", "ambiguous"),
        ("1.23457E+15,0.5,1", "bad_text", "spreadsheet"),
        ("x" * 300 + ",0.5,1", "line_too_long", "limits.line_bytes"),
    ],
    ids=lambda value: value[:16],
)
@pytest.mark.parametrize("good", ["a,0.25,0\n", '"a",0.25,0\n'])
def test_a_bad_row_costs_only_itself(row, reason, words, good):
    text, settings = f"id,score,label\n{good * 40}{row}\n{good * 40}", limited(line_bytes=200)
    for result in (posted(text, settings=settings), followed(text, 7, settings=settings)):
        assert result.refused == [(42, reason)]
        assert words in result.message
        assert result.column("line") == [*range(2, 42), *range(43, 83)]


def test_two_stray_quotes_do_not_swallow_the_rows_between_them():
    result = posted('score,label,note\n0.1,0,"big\n0.2,1,x\n0.3,0,disk 5"\n0.4,1,y\n')
    assert (result.column("score"), result.refused) == ([0.2, 0.3, 0.4], [(2, "bad_syntax")])


def test_thousands_marks_are_read_only_where_they_cannot_be_decimal_marks():
    text = "score;label;weight\n0,5;1;1.234,5\n0,5;1;1.234.567\n0,5;1;1,234\n0,5;1;1.234\n"
    result = posted(text, settings=models(weighted=True))
    assert result.column("weight") == [1234.5, 1234567, 1.234]
    assert "ambiguous" in result.message


def test_missing_values():
    text = "id,score,label,time,country\na,0.5,NA,NULL,NA\nb,#N/A,1,NaT,\\N\nNULL,0.5,none,,DE\n"
    settings = models(segments=("country",), negative_label=("none",))
    assert posted(text, settings=settings).column("id", "score", "label", "time", "country") == [
        ("a", 0.5, None, None, "NA"),
        ("b", None, "1", None, None),
        (None, 0.5, "none", None, "DE"),
    ]


def test_ids_as_pandas_and_excel_dress_them():
    assert posted('id,label\n17.0,1\n="007",1\n007,1\n1.5,1\n').column("id") == ["17", "007", "007", "1.5"]


def test_files_of_one_kind_of_event():
    assert posted("id,label\na,1\n").column("id", "label") == [("a", "1")]
    assert posted("id,score\na,1\n").column("id", "score") == [("a", 1)]
    assert posted("Chargebacks\nID\na\n\nb\n", FieldMapping(fill={"label": "1"})).column("id") == ["a", "b"]
    assert "y_true" in posted("id,score,y_true\na,1,1\n").notices[0]


def test_mapped_columns_are_found_in_any_spelling():
    assert posted("Y Pred,y-true\n0.5,1\n", FieldMapping({"score": "y_pred", "label": "Y_TRUE"})).column("score") == [
        0.5
    ]


@pytest.mark.parametrize(
    ("data", "words"),
    [
        ("Report\n\nid;y_pred;y_true\na;0,5;1\n", "its columns are id, y_pred, y_true.*fields:.*--score and --label"),
        ("score,y_true\n0.5,1\n", "no label or id column; its columns are score, y_true"),
        ("0.5,1\n0.2,0\n", "add a header row"),
        ("score,label,score\n0.5,1,0.6\n", "columns 1, 3 are all named 'score'"),
        (CLEAN.encode("utf-16"), "UTF-16"),
        (CLEAN.encode("utf-16-le"), "UTF-16"),
        (b"PK\3\4 and so on", "save the table as CSV"),
    ],
)
def test_an_unreadable_file_says_why(data, words):
    with pytest.raises(Unreadable, match=f"^input: .*{words}"):
        from_file(data)


def test_csv_whose_newlines_curl_stripped():
    for text in (CLEAN, "score,label\n0.5,1\n"):
        with pytest.raises(Unreadable, match="--data-binary"):
            posted(text.replace("\n", ""))


@given(
    st.lists(
        st.tuples(st.floats(allow_nan=False, allow_infinity=False), st.text('ab,;"\n é', max_size=8)), max_size=20
    ),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.integers(5, 2000),
)
def test_what_the_csv_module_writes_is_read_back(rows, delimiter, quoting, step):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, quoting=quoting)
    writer.writerows([("score", "note", "label"), *((score, note, 1) for score, note in rows * 4)])
    result = followed(text.getvalue(), step, settings=models(segments=("note",)))
    assert result.column("score", "note") == [(score, note.strip() or None) for score, note in rows * 4]


def test_quotes_that_chain_from_line_to_line_are_rejected_line_by_line():
    assert posted("score,label\n" + 'a","b\n' * 10).refused == [(line, "bad_syntax") for line in range(2, 12)]
