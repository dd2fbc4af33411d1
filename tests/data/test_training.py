import numpy as np
import openpyxl
import pandas as pd
import pytest

from raysearch.data.options import ReadOptions
from raysearch.data.readers import examples
from raysearch.data.training import training_table
from raysearch.errors import InputError
from tests.data.tables import make_projects, with_cell, write_text_file

CLEAN = make_projects()
TEXT = CLEAN.to_csv(index=False)
HEADER, BODY = TEXT.split("\n", 1)
AREA, SHARE, COST = CLEAN[["floor area", "share", "cost"]].sum()
GERMAN = str.maketrans(",.", ".,")


def read_training_table(source, **settings):
    return training_table(source, **{"target": "cost"} | settings)


def format_csv(columns, **settings):
    changed = {name: CLEAN[name].map(change) for name, change in columns.items()}
    return CLEAN.assign(**changed).to_csv(index=False, **settings)


def assert_clean(table):
    pd.testing.assert_frame_equal(
        table.frame.rename(columns=str.lower), read_training_table(CLEAN).frame
    )


def test_training_table_infers_types_and_values(tmp_path):
    table = read_training_table(write_text_file(tmp_path, TEXT), target=" COST")
    assert (table.target, table.features) == ("cost", ["start", "finish", "floor area", "share"])
    assert list(map(str, table.frame.dtypes)) == ["float64", "category", *["float64"] * 3]
    assert table.frame["cost"].tolist() == CLEAN["cost"].tolist()
    assert table.frame["finish"].tolist() == CLEAN["finish"].tolist()
    assert table.frame["start"].astype(int).tolist() == [int(x[:4]) for x in CLEAN["start"]]
    assert table.rows.tolist() == list(range(2, 16))
    assert "'code'" in table.notes[0]


FORMAT_VARIANTS = {
    "semicolons": CLEAN.to_csv(index=False, sep=";", decimal=","),
    "tabs and CRLF": CLEAN.to_csv(index=False, sep="\t", lineterminator="\r\n"),
    "byte-order mark": "\ufeff" + TEXT,
    "stated delimiter": "sep=|\n" + CLEAN.to_csv(index=False, sep="|"),
    "thousands": format_csv({"floor area": "{:,}".format, "cost": "${:,.2f}".format}),
    "German thousands": format_csv(
        {"floor area": lambda x: f"{x:,}".translate(GERMAN)}, sep=";", decimal=","
    ),
    "percent": format_csv({"share": "{}%".format}),
    "day first": format_csv({"start": lambda x: pd.Timestamp(x).strftime("%d/%m/%Y")}),
    "case and spaces": f"{HEADER.upper()}\n{BODY.replace('shell', ' Shell', 2)}".replace(
        ",", " , "
    ),
    "empty rows and columns": "".join(f",{line},\n\n" for line in TEXT.splitlines()),
    "titles": f"Finished projects\nPrinted,2024-01-31\n\n{TEXT}",
    "groups above the header": f"Project,,,Size,,Result\n{TEXT}",
    "units under the header": f"{HEADER}\n,,,m²,%,(EUR)\n{BODY}",
    "merged header": f"code,start,finish,size,,cost\n,,,floor area,share,\n{BODY}",
    "total": f"{TEXT}Total,,,{AREA},,{COST}\n",
    "stale total": f"{TEXT}合计,,,1,,2\n",
    "short total": f"{TEXT}Total,{COST}\n",
    "unlabelled total": f"{TEXT},,,{AREA},{SHARE},{COST}\n",
    "total on top": f"{HEADER}\nTotal,,,{AREA},,{COST}\n{BODY}",
    "mean and signature": f"{TEXT}Mean,,,{AREA / 14},{SHARE / 14},{COST / 14}\nSigned\n",
    "header again": TEXT + HEADER + "\n",
    "remark at the side": f"{HEADER},\n" + BODY.replace("\n", ",check this\n", 1),
}


@pytest.mark.parametrize("name", FORMAT_VARIANTS)
def test_training_table_is_invariant_to_file_formatting(tmp_path, name):
    assert_clean(read_training_table(write_text_file(tmp_path, FORMAT_VARIANTS[name])))


def test_training_table_parses_serial_dates_under_date_header():
    days = (pd.to_datetime(CLEAN["start"]) - pd.Timestamp("1899-12-30")).dt.days
    frame = read_training_table(CLEAN.assign(**{"start date": days, "cost to date": days})).frame
    assert frame["start date"].tolist() == frame["start"].tolist()
    assert frame["cost to date"].tolist() == days.tolist()


def test_training_table_cleans_text_in_frames_and_parquet(tmp_path):
    frame = CLEAN.assign(cost=CLEAN["cost"].map("{:,.2f} €".format), finish=CLEAN["finish"] + " ")
    before = frame.copy()
    frame.set_axis(range(50, 64)).to_parquet(tmp_path / "table.parquet")
    assert_clean(read_training_table(frame))
    assert_clean(read_training_table(tmp_path / "table.parquet"))
    pd.testing.assert_frame_equal(frame, before)


def test_training_table_reads_partitioned_directory(tmp_path):
    CLEAN.to_parquet(tmp_path / "parts", partition_cols=["finish"])
    table = read_training_table(tmp_path / "parts", drop=["Share"])
    assert set(table.features) == {"start", "finish", "floor area"}
    assert dict(table.frame[["cost", "finish"]].values) == dict(CLEAN[["cost", "finish"]].values)


def test_training_table_skips_dropped_parquet_columns(tmp_path):
    path = tmp_path / "table.parquet"
    CLEAN.to_parquet(path)
    path.write_bytes(b"PAR1" + b"\xff" * 30 + path.read_bytes()[34:])  # inside the first column
    assert_clean(read_training_table(path, drop=["code"]))
    with pytest.raises(InputError, match="damaged"):
        read_training_table(path)


def test_training_table_reads_workbook_with_cover_titles_and_merged_cells(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Cover"])
    sheet = book.create_sheet("项目")
    ordered = CLEAN.sort_values("finish").assign(start=lambda x: pd.to_datetime(x["start"]))
    for row in [["Projects"], [], list(CLEAN), *ordered.to_numpy().tolist()]:
        sheet.append([None, *row])
    sheet.merge_cells("D4:D5")
    book.save(path := tmp_path / "book.xlsx")
    for options in (ReadOptions(), ReadOptions(sheet="项目"), ReadOptions(sheet=2, header=3)):
        table = read_training_table(path, options=options)
        pd.testing.assert_frame_equal(
            table.frame, read_training_table(ordered, drop=["code"]).frame
        )
        assert table.rows[0] == 4
    with pytest.raises(InputError, match="no sheet 'Data'"):
        read_training_table(path, options=ReadOptions(sheet="Data"))


def test_training_table_applies_text_encoding(tmp_path):
    path = write_text_file(
        tmp_path, TEXT.replace("cost", "造价").replace("fine", "精装"), encoding="gbk"
    )
    with pytest.raises(InputError, match="--encoding"):
        read_training_table(path)
    with pytest.raises(InputError, match="not a known text encoding"):
        read_training_table(path, options=ReadOptions(encoding="klingon"))
    assert (
        "精装"
        in read_training_table(path, target="造价", options=ReadOptions(encoding="gbk"))
        .frame["finish"]
        .values
    )
    path = write_text_file(tmp_path, TEXT, encoding="utf-16")
    assert_clean(read_training_table(path, options=ReadOptions(encoding="utf-16")))


def test_training_table_reads_file_without_header(tmp_path):
    table = read_training_table(
        write_text_file(tmp_path, BODY.replace(",", "  ")), target="column 6"
    )
    assert table.frame["column 6"].tolist() == CLEAN["cost"].tolist()


def test_training_table_notes_name_dropped_rows(tmp_path):
    frame = with_cell(with_cell(CLEAN, 2, "cost", "pending"), 4, "cost", None)
    table = read_training_table(
        write_text_file(tmp_path, with_cell(frame, 6, "share", "ask Li").to_csv(index=False))
    )
    assert set(range(2, 16)) - set(table.rows) == {4, 6}
    assert table.frame["share"].isna().tolist() == (table.rows == 8).tolist()
    for phrase in ("row 4 ('pending')", "row 6: 'cost' is empty", "row 8 ('ask Li')"):
        assert phrase in " ".join(table.notes)


def test_training_table_drops_subtotals_but_not_similar_labels():
    subtotal = CLEAN[:5].select_dtypes("number").sum().to_frame().T.assign(code="North subtotal")
    assert_clean(read_training_table(pd.concat([CLEAN[:5], subtotal, CLEAN[5:]])[list(CLEAN)]))
    for column, word in [("finish", "Average"), ("finish", "total"), ("code", "Total Oil depot")]:
        assert len(read_training_table(with_cell(CLEAN, 13, column, word)).frame) == 14


def test_training_table_drops_identifiers_but_not_sorted_or_unique_features():
    noise = np.random.default_rng(1).normal(size=14)
    storeys = np.arange(1, 15)
    frame = pd.DataFrame({"storeys": storeys, "cost": 50 + storeys + 2 * noise})
    frame["year"], frame["area"] = storeys + 2000, np.sort(CLEAN["floor area"])
    frame["pile number"], frame["ProjectID"] = storeys**2, CLEAN["floor area"]
    assert read_training_table(frame).features == ["storeys", "year", "area", "pile number"]
    assert "ProjectID" in read_training_table(frame, keep=["projectid"]).features
    assert (
        "span" in read_training_table(CLEAN.sort_values("cost").assign(span=storeys + 57)).features
    )
    for unrelated in (CLEAN, CLEAN.sort_values("cost")):
        assert "line" not in read_training_table(unrelated.assign(line=storeys)).features


def test_training_table_reports_target_leakage():
    frame = CLEAN.assign(gross=CLEAN["cost"] * 1.2, rate=CLEAN["cost"] / CLEAN["floor area"])
    notes = " ".join(read_training_table(frame).notes)
    assert "0.8333 * 'gross' reproduces 'cost'" in notes
    assert "'floor area' * 'rate' reproduces 'cost'" in notes
    assert "reproduces" not in " ".join(read_training_table(CLEAN).notes)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"keep": ["code", "fixed"], "categories": ["zone"]},
        {"group": "finish", "order_by": "start"},
        {"group": "zone", "order_by": "code"},
        {"order_by": "start", "drop": ["start"]},
    ],
)
def test_training_table_is_idempotent(tmp_path, settings):
    table = read_training_table(
        with_cell(CLEAN, 3, "start", "").assign(zone=[1, 2] * 7, fixed=5), **settings
    )
    table.frame.to_parquet(tmp_path / "again.parquet")
    restored = read_training_table(
        tmp_path / "again.parquet", group=table.group, order_by=table.order_by
    )
    pd.testing.assert_frame_equal(restored.frame, table.frame)
    assert restored.features == table.features
    assert table.group not in table.features


@pytest.mark.parametrize("name", examples.EXAMPLES)
def test_training_table_notes_credit_example_source(name):
    example = examples.EXAMPLES[name]
    table = read_training_table(f"example:{name}", target=example.target)
    note = next(note for note in table.notes if note != table.task_note)
    assert example.credit in note
    assert table.synthetic == example.synthetic == ("synthetic" in note)


@pytest.mark.parametrize(
    ("source", "settings", "message"),
    [
        (CLEAN, {"target": "cots"}, "Did you mean 'cost'"),
        (CLEAN, {"drop": ["shar"]}, "Did you mean 'share'"),
        (CLEAN, {"drop": ["cost"]}, "is the target"),
        (CLEAN, {"drop": ["share"], "keep": ["share"]}, "both to drop and to use .*'share'"),
        (CLEAN, {"target": "finish", "task": "regression"}, "row 1, column 'finish' holds"),
        (CLEAN, {"target": "start"}, "holds dates"),
        (CLEAN, {"order_by": "finish"}, "numbers or dates"),
        (CLEAN[:7], {}, "7 usable rows"),
        (CLEAN.assign(cost=3), {}, "3 in every row"),
        (CLEAN.assign(cost=None), {}, "target 'cost' is empty"),
        (CLEAN.assign(share=np.inf), {}, "infinite"),
        (CLEAN[["code", "cost"]], {}, "No column is left"),
        (CLEAN.rename(columns={"share": "cost"}), {}, "Several columns"),
        ("example:nucular", {}, "Did you mean 'nuclear'"),
        ("no such file.csv", {}, "There is no file"),
        ([1, 2], {}, "not list"),
    ],
)
def test_training_table_rejects_invalid_input(source, settings, message):
    with pytest.raises(InputError, match=message):
        read_training_table(source, **settings)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n \n", "is empty"),
        (TEXT[:-18], "cut off"),
        (TEXT.replace("009,", "009,a,"), "Row 4 has 7 cells"),
        (TEXT.replace("009,", '"009,'), "Row 4 opens a quote"),
        (TEXT.replace("009,", '"009,').replace("012,", '012",'), "Row 4 opens a quote"),
    ],
)
def test_training_table_rejects_malformed_csv(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_training_table(write_text_file(tmp_path, text))


@pytest.mark.parametrize("extension", ["xlsx", "parquet"])
def test_training_table_rejects_truncated_file(tmp_path, extension):
    path = tmp_path / f"table.{extension}"
    CLEAN.to_excel(path) if extension == "xlsx" else CLEAN.to_parquet(path)
    content = path.read_bytes()
    for length in (2, 4, len(content) // 2, len(content) - 30):
        path.write_bytes(content[:length])
        with pytest.raises(InputError, match="damaged"):
            read_training_table(path)
