import base64
import io
import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from IPython.display import Markdown
from PIL import Image

from jupyter_interactions import InputError
from jupyter_interactions.prompts.addresses import attach_url
from jupyter_interactions.prompts.files import attach_file
from jupyter_interactions.prompts.objects import encode

LIBRARIES = pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])


def text(value):
    return encode("x", value).blocks[0]["text"]


@LIBRARIES
def test_a_small_table_goes_whole(make):
    assert text(make({"city": ["東京", 'a,"b"', None], "n": [1.5, None, 3.0]})).endswith(
        'city,n\n東京,1.5\n"a,""b""",\n,3.0\n'
    )


@LIBRARIES
def test_a_large_table_says_what_it_leaves_out(make):
    numbers = np.arange(300_001.0)
    numbers[7] = np.nan
    attachment = encode("x", make({"n": numbers, "kind": ["a"] * 300_001}))
    sent = attachment.blocks[0]["text"]
    assert "min 0.0, mean 150000, max 300000.0, 1 missing\n" in sent and "the rest was left out" in sent
    assert (
        sent.endswith("300000,300000.0,a\n") and "sent only statistics and 21 sample rows" in attachment.about
    )
    assert attachment.whole()[1].count(b"\n") == 300_002


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame(np.zeros((50, 5000))),
        pd.DataFrame({f"列{n}" * 30: ["語" * 900] * 30 for n in range(60)}),
        pd.DataFrame(
            {
                "a": [[1], {"b": 2}] * 20_000,
                "t": pd.Timestamp("2027-01-02"),
                "c": pd.Categorical(["x"] * 40_000),
                "b": True,
            }
        ),
    ],
)
def test_any_table_stays_under_50_kb(frame):
    assert 500 < encode("x", frame).size < 50_000


def test_pandas_indexes_and_odd_names():
    frame = pd.DataFrame(
        [[1, 2, 3]], columns=["a", "a", 7], index=pd.MultiIndex.from_tuples([("n", 1)], names=["k", None])
    )
    assert text(frame).endswith("k,index,a,a.1,7\nn,1,1,2,3\n") and list(frame.columns) == ["a", "a", 7]
    assert text(pd.Series([5], index=["north"], name="sum")).endswith("index,sum\nnorth,5\n")
    assert "0 rows" in text(pd.DataFrame({"a": []})) and text(pa.array([1])).endswith("value\n1\n")


def test_arrays_containers_and_rich_objects():
    class Plain:
        def __init__(self):
            self.tags, self.me = {"b", "a"}, self

    assert text(np.arange(3)).endswith("[0, 1, 2]") and "mean 49999.5" in text(np.arange(100_000))
    assert text([Plain()]) == "[Plain(tags={'a', 'b'}, me=…)]" and text(Markdown("**b**")) == "**b**"
    assert "list of 1,000,000 items; only its first" in encode("x", list(range(10**6))).about


def test_images():
    deep = Image.fromarray(np.array([[1000, 3000] * 2000], dtype=np.uint16))
    sent = Image.open(io.BytesIO(base64.b64decode(encode("x", deep).blocks[0]["data"])))
    assert sent.size == (3072, 1) and sent.getextrema()[0] < 200
    assert encode("x", Image.new("CMYK", (2, 2))).blocks[0]["mime_type"] == "image/png"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp932"])
def test_a_csv_reaches_the_model_intact(tmp_path, encoding):
    csv = "地域;売上;備考\n東京;1,5;とても良い結果でした\n大阪;2,25;前年より少し減りました\n"
    (tmp_path / "a.csv").write_bytes(csv.replace("\n", "\r\n").encode(encoding))
    assert attach_file("a.csv", tmp_path / "a.csv").blocks == [{"type": "text", "text": csv}]


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("a.PDF", "document"),
        ("a.xlsx", "document"),
        ("a.jpg", "image"),
        ("a.mp3", "audio"),
        ("a.mp4", "video"),
    ],
)
def test_media_files(tmp_path, name, kind):
    (tmp_path / name).write_bytes(b"\0\1")
    (block,) = attach_file(name, tmp_path / name).blocks
    assert (block["type"], block["data"]) == (kind, "AAE=")


def test_notebooks_and_urls(tmp_path):
    outputs = [{"data": {"image/png": "AAAA", "text/plain": ["<Figure>"]}}]
    (tmp_path / "a.ipynb").write_text(
        json.dumps({"cells": [{"cell_type": "code", "source": ["a\n", "b"], "outputs": outputs}]}), "utf-8"
    )
    assert text(tmp_path / "a.ipynb") == "# Cell 1 (code)\na\nb\n\n# Output\n<Figure>"
    assert attach_url("https://youtu.be/x").blocks == [{"type": "video", "uri": "https://youtu.be/x"}]
    assert attach_url("https://example.org/a.pdf?v=1").blocks[0]["type"] == "document"


@pytest.mark.parametrize(
    ("name", "size", "message"),
    [
        ("a.csv", 10**9, "limit for text is 4 MB"),
        ("a.pdf", 10**8, "limit for a document"),
        ("a.mp4", 10**11, "2 GB"),
        ("a.bin", 100, "is not text"),
        ("a.png", 0, "is empty"),
        ("a.ipynb", 5, "not a readable notebook"),
    ],
)
def test_refused_files(tmp_path, name, size, message):
    with (tmp_path / name).open("wb") as file:
        file.truncate(size)
    with pytest.raises(InputError, match=message):
        attach_file(name, tmp_path / name)
