"""Reading cohort files, drafting specs, and what a wrong spec is told."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers.cohorts import TOY_SPEC, mixed_frame, plain_spec, spec_from, toy_frame
from hypothesis import given, settings
from hypothesis import strategies as st

from acsrisk import AcsriskError
from acsrisk.schemas.features import Feature
from acsrisk.schemas.spec import read_spec
from acsrisk.tables import columns
from acsrisk.tables.cohort import read_cohort
from acsrisk.tables.columns import read_feature
from acsrisk.tables.delimited import DelimitedFile
from acsrisk.tables.draft import draft_spec
from acsrisk.tables.leaks import screen
from acsrisk.tables.reader import read_pieces, read_table

FRAME, SPEC = toy_frame(60).assign(note="Müller café, größer"), spec_from(TOY_SPEC)
CSV = FRAME.to_csv(index=False)


def read_text(tmp_path, text, spec=SPEC):
    (tmp_path / "file.csv").write_text(text)
    return read_cohort(read_table(tmp_path / "file.csv"), spec)[0]


def one_feature(feature, data=""):
    outcomes = 'outcomes = [{ name = "y", column = "y" }]'
    return spec_from(f'name = "m"\n{outcomes}\nfeatures = [{{ name = "x", {feature} }}]\n{data}')


SAVED = {
    "tabs.tsv": lambda path: FRAME.to_csv(path, sep="\t", index=False),
    "sheet.xlsx": lambda path: FRAME.to_excel(path, index=False, startrow=2),
    "columns.parquet": lambda path: FRAME.to_parquet(path),
    "german.csv": lambda path: FRAME.to_csv(
        path, sep=";", decimal=",", index=False, encoding="cp1252"
    ),
    "bom.csv": lambda path: path.write_bytes(CSV.replace("\n", "\r\n").encode("utf-8-sig")),
    "utf16.txt": lambda path: FRAME.to_csv(path, sep="\t", index=False, encoding="utf-16"),
    "chinese.csv": lambda path: FRAME.assign(note="患者胸痛三小时入院").to_csv(
        path, index=False, encoding="gbk"
    ),
    "title.csv": lambda path: path.write_text(
        "Export, ward 4\n\n" + CSV.replace("\n", "\n\n") + ",,,\n"
    ),
    "capitals.csv": lambda path: path.write_text(
        CSV.upper().replace(",", " , ").replace('"', "").replace("É ,", "É")
    ),
    "marks.csv": lambda path: FRAME.to_csv(path, index=False, na_rep="?"),
    "index.csv": lambda path: FRAME.to_csv(path),
    "words.csv": lambda path: FRAME.assign(stroke=FRAME.stroke.map({0: "No", 1: "Yes"})).to_csv(
        path, index=False
    ),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_people_save_it_gives_the_clean_files_cohort(tmp_path, name):
    SAVED[name](tmp_path / name)
    cohort, clean = read_cohort(read_table(tmp_path / name), SPEC)[0], read_text(tmp_path, CSV)
    for part in ("rows", "labels", "weights"):
        np.testing.assert_array_equal(getattr(cohort, part), getattr(clean, part))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,y\n1,0\n900,1\n", "line 3, column x: 900 is outside the valid range"),
        ("x,y\n1,0\n<5,1\n", "line 3, column x: '<5' is not a number"),
        ("x,y\n1,0\n2,maybe\n", "line 3, column y: 'maybe' is not one of"),
        ('x,y\n"1,234",0\n2,1\n', "line 2, column x: '1,234' could be a decimal or thousands"),
        ("x;y\n1,5;0\n1.234;1\n", "line 3, column x: '1.234' could be a decimal or thousands"),
        ("x,y\n1,0\n2,0\n1,5,1\n3,1\n", "line 4: 3 cells under a header of 2"),
        ("x,x,y\n1,2,0\n", "2 columns named x"),
        ("xx,y\n1,0\n", "no column x. The nearest name is xx"),
        ("x,y\n", "needs a header and at least one row"),
        ("", "needs a header and at least one row"),
    ],
)
def test_a_doubtful_file_gets_a_message_that_names_the_cause(tmp_path, text, message):
    with pytest.raises(AcsriskError, match=message):
        read_text(tmp_path, text, one_feature("minimum = 0, maximum = 10"))


def test_flags_of_one_choice_become_one_feature(tmp_path):
    spec = one_feature('categories = ["none", "a", "b"], flags = { a = "fa", b = "fb" }')
    rows = read_text(tmp_path, "fa,fb,y\n0,0,0\n1,0,0\n,1,0\n0,,1\n", spec).rows
    np.testing.assert_array_equal(rows[:, 0], [0, 1, 2, np.nan])
    with pytest.raises(AcsriskError, match="line 2: more than one of fa, fb"):
        read_text(tmp_path, "fa,fb,y\n1,1,0\n", spec)


def test_training_carries_values_forward_from_earlier_visits_only(tmp_path):
    data = '[data]\npatient_id = "id"\nvisit_date = "date"'
    spec = one_feature("minimum = 0, maximum = 9, carry_forward_days = 30", data)
    visits = ["a,2024-01-20,", "a,2024-01-10,5", "a,2024-01-01,", "a,2024-02-15,", "b,2024-01-20,"]
    text = "id,date,x,y\n" + "".join(f"{visit},0\n" for visit in visits)
    np.testing.assert_array_equal(read_text(tmp_path, text, spec).rows[:, 0], [5, 5, *[np.nan] * 3])
    with pytest.raises(AcsriskError, match="date_format"):
        read_text(tmp_path, text.replace("2024-01-10", "10/01/2024"), spec)


def test_a_composite_is_unknown_until_all_its_parts_are_known_not_to_have_happened(tmp_path):
    frame = FRAME[:3].assign(died=[0, 0, 0], months=[10, 10, 30], stroke=[0, 1, 0])
    cohort = read_text(tmp_path, frame.to_csv(index=False))
    assert cohort.labels[:, 0].tolist() == [0, 1, 0]
    assert (cohort.weights[:, 0] > 0).tolist() == [False, True, True]


def test_a_draft_reads_its_own_file_and_has_room_for_the_next_patient(tmp_path):
    frame = toy_frame(200).assign(
        name=[f"name {n}" for n in range(200)], row=range(200), empty=None
    )
    frame = frame.assign(PatientID=range(7, 407, 2)).rename(columns={"bmi": 'BMI "kg/m²"\n[x]'})
    frame.to_csv(tmp_path / "file.csv", index=False)
    table = read_table(tmp_path / "file.csv")
    text, notes = draft_spec(table, ["stroke"], "my model")
    spec = spec_from(text)
    features = {feature.name: feature for feature in spec.features}
    assert (spec.name, spec.outcomes[0].name, spec.data.patient_id) == (
        "my_model",
        "stroke",
        "PatientID",
    )
    assert len(notes) == 4 and "name 1" not in text
    assert features["sex"].categories == ("F", "M") and features["killip"].categories == (
        "1",
        "2",
        "3",
    )
    assert features["age"].minimum == 0 and features["age"].maximum > 120
    assert features["smoker"].encode(True) == features["smoker"].encode(1) == 1
    assert len(read_cohort(table, spec)[0]) == 200


def test_a_draft_does_not_guess_which_code_is_the_event(tmp_path):
    pd.DataFrame({"x": np.arange(40) ** 1.5, "status": [1, 2] * 20}).to_csv(
        tmp_path / "f.csv", index=False
    )
    table = read_table(tmp_path / "f.csv")
    with pytest.raises(AcsriskError, match="'2' is not one of"):
        read_cohort(table, spec_from(draft_spec(table, ["status"], "m")[0]))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("required = true", "requierd = true", "features.age.requierd: Unknown field"),
        ("carry_forward_days = 30", "carry_forward_days = -1", "creatinine.carry_forward_days"),
        ("minimum = 18", "minimum = 180", "features.age: Needs either categories, or a minimum"),
        ("{ no = 0, yes = 1 }", "{ no = 0, yes = 0 }", "One code stands for two things"),
        ('name = "troponin"', 'name = "troponin", column = "Months"', "an outcome's column"),
        ('["death24", "stroke"]', '["mace"]', "a part of itself"),
        ("add = { bmi = -2 }", "add = { age = -2 }", "only modifiable features can change"),
        ('name = "toy"', 'name = "../toy"', "name: Must be up to 64 letters"),
        ('name = "toy"', 'name = "toy"\nformat_version = 2', "spec format 1 only"),
        ('name = "toy"', "name = toy", "is not TOML"),
    ],
)
def test_a_wrong_spec_is_told_where(tmp_path, old, new, message):
    (tmp_path / "spec.toml").write_text(TOY_SPEC.replace(old, new, 1))
    with pytest.raises(AcsriskError, match=message):
        read_spec(tmp_path / "spec.toml")


@pytest.mark.parametrize(
    ("column", "reason"),
    [
        (lambda rows: rows.event * 5 + rows.n0 / 10, "all but equals the outcome event"),
        (
            lambda rows: rows.event.map({0: "home", 1: "morgue"}).where(rows.index > 2, "home"),
            "all but equals",
        ),
        (lambda rows: rows.index * 3, "is a row number"),
    ],
)
def test_an_input_that_cannot_be_fair_stops_training_unless_trusted(cohort_of, column, reason):
    frame = mixed_frame(400).assign(leak=column)
    spec = plain_spec(frame)
    cohort = cohort_of(frame, spec)
    with pytest.raises(AcsriskError, match=f"Feature leak {reason}"):
        screen(spec, cohort)
    trusted = (*spec.features[:-1], replace(spec.features[-1], trusted=True))
    assert screen(replace(spec, features=trusted), cohort) == []


def test_init_stops_on_a_twin_of_the_outcome_and_both_report_telling_gaps(tmp_path, cohort_of):
    frame = mixed_frame(400)
    frame.loc[(frame.event == 1) & (frame.index < 200), "n2"] = None
    frame.assign(twin=1 - frame.event).to_csv(tmp_path / "file.csv", index=False)
    table = read_table(tmp_path / "file.csv")
    with pytest.raises(AcsriskError, match="twin all but equals"):
        draft_spec(table, ["event"], "m")
    (drafted,) = draft_spec(table, ["event"], "m", without=["twin"])[1]
    (trained,) = screen(plain_spec(frame), cohort_of(frame, plain_spec(frame)))
    assert drafted.replace('"', "") == trained and "n2 (100% when missing" in trained


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("utf-8", ["年龄", "性别", "收缩压"]),
        ("utf-8", ["岛莲诲楷", "b", "c"]),
        ("gbk", ["年龄", "性别", "收缩压"]),
        ("utf-8", ["Größe", "Âge", "Température"]),
        ("cp1252", ["Größe", "Âge", "Température"]),
    ],
)
def test_names_in_other_scripts_are_read_as_written(tmp_path, encoding, names):
    pd.DataFrame(np.arange(90).reshape(30, 3), columns=names).to_csv(
        tmp_path / "f.csv", index=False, encoding=encoding
    )
    assert [column.name for column in read_table(tmp_path / "f.csv").columns] == names


def test_full_width_digits_and_spaced_names_mean_what_they_say(tmp_path):
    spec = one_feature('column = "heartRate", minimum = 0, maximum = 200')
    assert read_text(tmp_path, "Heart rate,y\n\uff17\uff12,\uff11\n", spec).rows.tolist() == [[72]]


CELLS = st.sampled_from(
    ["1", "2.5", "", " ", " a ", '"', '"a,b"', ' "c"', '"x\ny"', 'a"b', "é", ","]
)


@given(
    st.lists(st.lists(CELLS, min_size=2, max_size=2), max_size=8),
    st.sampled_from(["\n", "\r\n", "\r"]),
)
@settings(max_examples=300)
def test_the_quick_reader_agrees_with_the_careful_one(tmp_path, monkeypatch, rows, newline):
    lines = ["p,q", *["7,8"] * 20, *map(",".join, rows)]
    (tmp_path / "rows.csv").write_text(newline.join(lines), newline="")

    def read():
        try:
            return rows_read()
        except AcsriskError as error:
            return str(error)

    def rows_read():
        return [
            (
                table.lines[row],
                [c.texts[c.positions[row]] for c in table.columns],
                table.problems.get(row),
            )
            for table in read_pieces(tmp_path / "rows.csv", 2)
            for row in range(len(table))
        ]

    with monkeypatch.context() as patch:
        patch.setattr(DelimitedFile, "_even_columns", lambda *_: None)
        careful = read()
    assert read() == careful


@given(st.lists(st.from_regex(r"-?[0-9]{1,4}([.,][0-9]{1,3})?|99|NA", fullmatch=True), min_size=1))
def test_whole_columns_of_numbers_read_as_each_cell_does(tmp_path, monkeypatch, cells):
    (tmp_path / "rows.csv").write_text("x;y\n" + "".join(f"{cell};1\n" for cell in cells))

    def read(integer):
        (table,) = read_pieces(tmp_path / "rows.csv", 999)
        feature = Feature("x", minimum=-50, maximum=5000, integer=integer, missing=(99,))
        return repr(read_feature(table, feature).tolist()), table.problems

    with monkeypatch.context() as patch:
        patch.setattr(
            columns, "_plain_numbers", lambda column, _: np.full(len(column.texts), np.nan)
        )
        one_by_one = read(False), read(True)
    assert (read(False), read(True)) == one_by_one
