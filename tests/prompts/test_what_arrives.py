"""A reference sends what a reader would take it to mean, or says what it left out to the user and the model."""

import gzip
import io
import sqlite3
import sys
from dataclasses import dataclass
from pathlib import Path

import altair as alt
import duckdb
import numpy as np
import pandas as pd
import plotly.express as px
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from jupyter_interactions import InputError
from jupyter_interactions.prompts.addresses import attach_url
from jupyter_interactions.prompts.expand import PromptNames, expand
from jupyter_interactions.prompts.objects import SHARED_BYTES
from jupyter_interactions.steps import text_in
from jupyter_interactions.tools.functions import as_result

DF = pd.DataFrame({"name": ["Ann", "Bo", "Cy", "Di"], "dose": [9, 1, 2, 7]})
LINE = pd.DataFrame({"x": range(30), "y": [2.0 * n + n % 3 for n in range(30)]})


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def sent(prompt, **names):
    """What the model gets, and what the user is told."""
    expansion = expand(prompt, PromptNames(names))
    return text_in(expansion.step()["content"]), " ".join(map(" ".join, expansion.listings()))


@pytest.mark.parametrize("prompt", ["@sheets", "{sheets}"])
def test_each_table_in_a_container_goes_whole(prompt):
    sheets = {"one": pd.DataFrame({"n": range(100)}), "more": [pl.DataFrame({"m": range(100, 200)})]}
    text, told = sent(prompt, sheets=sheets)
    assert all(f"\n{n}\n" in text for n in range(200))
    assert "@sheets['more'][0]" in text and "2 tables" in told and "in part" not in told
    assert "\n57\n" in as_result(sheets)


def test_tables_in_a_container_share_one_limit():
    tables = [pd.DataFrame({"n": range(4000), "m": 1.5}) for _ in range(400)] + [DF]
    text, told = sent("@tables", tables=tables)
    assert len(text) < SHARED_BYTES + 20_000 and "Cy,2" in text
    assert (
        "only in part" in told and "past the size limit" in told and "Left out, past the size limit" in text
    )


@pytest.mark.parametrize(
    ("prompt", "ending"),
    [
        ("@high", "index,name,dose\n0,Ann,9\n3,Di,7\n"),
        ("@df[df.dose > 5]", "index,name,dose\n0,Ann,9\n3,Di,7\n"),
        ('@df[["dose"]]', "\n\ndose\n9\n1\n2\n7\n"),
        ("@df.loc[(df.dose > 1) & ~(df.name == 'Ann'), ['name']].", "index,name\n2,Cy\n3,Di\n"),
        ("@df.iloc[::2, 1]", "index,dose\n0,9\n2,2\n"),
    ],
)
def test_a_selection_goes_with_its_index_and_nothing_else(prompt, ending):
    assert f"{ending}\n</attachment>" in sent(prompt, df=DF, high=DF[DF.dose > 5])[0]


@pytest.mark.parametrize(
    "prompt", ["@df.describe()", "@df[df.name.isin(['a'])]", "See {df.head(2)}.", "@df[['dose']].sum()"]
)
def test_a_call_is_refused(prompt):
    with pytest.raises(InputError, match="Assign it first"):
        sent(prompt, df=DF)


@pytest.mark.parametrize("prompt", ["@fit", "{fit}", "@summary", "@fits"])
def test_a_fit_goes_as_its_summary_without_the_time(prompt):
    fit = smf.ols("y ~ x", LINE).fit()
    text, told = sent(prompt, fit=fit, summary=fit.summary(), fits={"a": fit})
    assert f"{fit.params['x']:.4f}" in text and "R-squared" in text and "model" in told
    assert "Date:" not in text and "Time:" not in text


def test_an_estimator_goes_with_what_it_learnt():
    pipeline = make_pipeline(StandardScaler(), Ridge(alpha=0.5)).fit(LINE[["x"]], LINE.y)
    text, _ = sent("@model", model=pipeline)
    assert "alpha=0.5" in text and repr(pipeline[-1].coef_) in text and "mean_=array([14.5])" in text
    text, told = sent("@model", model=RandomForestRegressor(20).fit(LINE[["x"]], LINE.y))
    assert "feature_importances_=array([1.])" in text and "20 inner estimators" in text and "left out" in told
    assert "Ridge(alpha=1.0" in sent("@model", model=Ridge())[0]


def test_a_search_that_is_fitted_again_gives_the_same_text():
    searches = [GridSearchCV(Ridge(), {"alpha": [1, 2]}).fit(LINE[["x"]], LINE.y) for _ in range(2)]
    first, second = (sent("@model", model=search)[0] for search in searches)
    assert first == second and "mean_test_score" in first


def test_a_chart_goes_as_an_image_or_else_as_its_spec_and_data(monkeypatch):
    chart = alt.Chart(DF).mark_bar().encode(x="name", y="dose")
    assert "[image]" in sent("@chart", chart=chart)[0]
    monkeypatch.setitem(sys.modules, "vl_convert", None)
    text, told = sent("@chart", chart=chart + chart.mark_point())
    assert "'type': 'bar'" in text and text.count("Cy,2") == 1 and "spec and data" in told
    large = alt.Chart(pd.DataFrame({"n": range(100_000)})).mark_tick().encode(x="n")
    assert "max 99999" in sent("@chart", chart=large)[0]
    text, _ = sent("@chart", chart=px.bar(DF, x="name", y="dose", title="Doses"))
    assert "x,y\nAnn,9\nBo,1" in text and "Doses" in text and "bdata" not in text and len(text) < 2000


@pytest.mark.parametrize("connect", [sqlite3.connect, duckdb.connect])
def test_a_connection_goes_as_its_tables_and_columns(connect):
    connection = connect(":memory:")
    connection.execute("CREATE TABLE doses (name TEXT, dose INTEGER)")
    connection.execute("INSERT INTO doses VALUES ('secret', 1)")
    connection.execute("CREATE TEMP VIEW high AS SELECT dose FROM doses")
    text, told = sent("@db", db=connection)
    assert "- doses (name " in text and "- high (dose INTEGER)" in text and "secret" not in text
    assert "no rows" in text and "no rows" in told
    connection.close()


@pytest.mark.parametrize("lazy", [lambda: pl.from_pandas(LINE).lazy(), lambda: duckdb.from_df(LINE)])
def test_a_lazy_table_goes_as_its_schema_and_first_rows(lazy):
    text, told = sent("@lazy", lazy=lazy())
    assert "y (Float64)" in text and text.count("\n19,39.0\n\n") == 1
    assert "first 20 rows" in text and "first 20 rows" in told


def test_a_pattern_and_a_list_of_paths_send_the_files():
    Path("papers").mkdir()
    for name in ("b.pdf", "a.pdf", ".hidden.pdf"):
        Path("papers", name).write_bytes(b"%PDF " + name.encode())
    Path("papers/notes.txt").write_text("The notes.", "utf-8")
    text, told = sent("Compare @papers/*.pdf.")
    assert text.count("[document]") == 2 and "2 files: a.pdf, b.pdf" in told
    paths = [Path("papers/notes.txt").absolute(), Path("papers/a.pdf")]
    text, _ = sent("@paths", paths=paths)
    assert "The notes." in text and '"@a.pdf"' in text and str(Path.cwd()) not in text
    assert "The notes." not in sent("@config", config={"notes": paths[0]})[0] + as_result(paths)


def test_too_many_files_are_refused_before_they_are_read():
    for number in range(9):
        with Path(f"{number}.pdf").open("wb") as file:
            file.truncate(9_000_000)
    with pytest.raises(InputError, match="--map"):
        sent("@*.pdf")


@pytest.mark.parametrize("name", ["d.parquet", "d.feather", "d.csv.gz", "polars.parquet"])
def test_a_table_in_a_file(name):
    DF.to_parquet("d.parquet"), DF.to_feather("d.feather"), DF.to_csv("d.csv.gz", index=False)
    pl.from_pandas(DF).write_parquet("polars.parquet")
    assert "name,dose\nAnn,9\nBo,1\nCy,2\nDi,7\n" in sent(f"@{name}")[0]
    Path(name).write_bytes(b"not that")
    with pytest.raises(InputError, match="again"):
        sent(f"@{name}")


def test_a_large_compressed_table_is_summarised():
    Path("d.csv.gz").write_bytes(gzip.compress(b"a;b\n" + b"1234;5678\n" * 500_000))
    text, told = sent("@d.csv.gz")
    assert "500,000 rows × 2 columns" in text and "sent only" in told


def test_a_bare_repr_says_so():
    class Opaque:
        def __repr__(self):
            return "<Opaque>"

    for value in (Opaque(), [1, Opaque()], object(), iter([1])):
        text, told = sent("@value", value=value)
        assert "only a Python repr" in text and "only the repr of" in told
    assert "repr" not in "".join(sent("@value", value={"a": [1.5, None, np.int64(2)]}))


def test_every_insertion_is_listed():
    _, told = sent("print(f'{i}') and {big}", i=3, big=pd.DataFrame({"n": range(100_000)}))
    assert "{i} int, 1 byte" in told and "{big} table, 100,000 rows × 1 column; sent only statistics" in told


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_float32_arrives_as_it_was_typed(make):
    numbers = np.array([0.1, 16777216, 1 / 3], "float32")
    assert "\n0.1\n16777216.0\n0.33333334\n" in sent("@t", t=make({"n": numbers}))[0]
    assert "min 0.1," in sent("@t", t=make({"n": np.tile(numbers, 9000)}))[0]
    assert sent("{x}", x=numbers[0])[0] == "0.1"


def test_an_array_in_a_cell_is_not_shortened():
    assert ", 700, " in sent("@t", t=pd.DataFrame({"embedding": [np.arange(1500)]}))[0]


def test_a_files_content_decides_its_type():
    Image.new("RGB", (2, 2)).save(buffer := io.BytesIO(), "jpeg")
    Path("photo.png").write_bytes(buffer.getvalue())
    assert expand("@photo.png", PromptNames({})).blocks()[1]["mime_type"] == "image/jpeg"
    Path("paper.pdf").write_text("<!DOCTYPE html><p>Sign in", "utf-8")
    with pytest.raises(InputError, match="web page"):
        sent("@paper.pdf")


def test_a_page_that_shows_a_file_is_a_page():
    assert not attach_url("https://github.com/a/b/blob/main/paper.pdf").blocks
    assert not attach_url("https://commons.wikimedia.org/wiki/File:Cat.jpg").blocks
    assert attach_url("https://github.com/a/b/blob/main/paper.pdf?raw=true").blocks
    assert attach_url("https://raw.githubusercontent.com/a/b/main/paper.pdf").blocks


def test_a_huge_list_in_braces_is_refused_without_being_written():
    class Unwritable:
        def __repr__(self):
            raise AssertionError

    with pytest.raises(InputError, match="4 MB"):
        sent("{xs}", xs=[Unwritable()] * 5_000_000)


@dataclass
class Box:
    content: object


INDEXES = [
    lambda frame: frame,
    lambda frame: frame.iloc[::2],
    lambda frame: frame.iloc[::-1],
    lambda frame: frame.iloc[1:],
    lambda frame: frame.set_axis([f"label-{n}" for n in range(len(frame))]),
    lambda frame: frame.set_axis(pd.date_range("2027-01-01", periods=len(frame))),
    lambda frame: frame.set_axis(
        pd.MultiIndex.from_arrays([["group"] * len(frame), range(7, len(frame) + 7)])
    ),
]
SHAPES = st.tuples(st.sampled_from([0, 1, 4, 70, 900, 3000]), st.integers(1, 4), st.sampled_from(INDEXES))


def containers(inner):
    items = st.lists(inner, min_size=1, max_size=5)
    return st.one_of(items, items.map(lambda values: dict(enumerate(values))), inner.map(Box))


@settings(max_examples=60)
@given(st.recursive(SHAPES, containers, max_leaves=14))
def test_every_value_of_nested_tables_arrives_or_both_are_told(layout):
    tables = []

    def built(part):
        if isinstance(part, tuple):
            rows, columns, with_index = part
            cells = {f"c{c}": [f"t{len(tables)}r{r}c{c}" for r in range(rows)] for c in range(columns)}
            tables.append(with_index(pd.DataFrame(cells)))
            return tables[-1]
        if isinstance(part, Box):
            return Box(built(part.content))
        if isinstance(part, dict):
            return {key: built(item) for key, item in part.items()}
        return [built(item) for item in part]

    text, told = sent("@value", value=built(layout))
    lines, incomplete = set(text.split("\n")), 0
    for table in tables:
        rows = [",".join(row) for row in table.itertuples(index=False)]
        if list(table.index) != list(range(len(table))):
            labels = [label if isinstance(label, tuple) else (label,) for label in table.index]
            rows = [",".join([*map(str, label), row]) for label, row in zip(labels, rows, strict=True)]
        incomplete += not lines.issuperset(rows)
    assert (
        text.count("the rest was left out")
        + text.partition("Left out, past")[2].count("@value")
        - 1 * ("Left out, past" in text)
        >= incomplete
    )
    assert ("only" in told or "left out" in told) == bool(incomplete)
