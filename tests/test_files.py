"""Files as people save them give the clean file's values, or a message that names the cause."""

import re

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from pandas.testing import assert_frame_equal

from nosmooth.data.files import read, replacing, write

CLEAN = "time,x,y\n0.0,1.5,-2.25\n0.5,1234.5,\n1.0,0.125,3e-05\n"
EXPECTED = pd.DataFrame(
    {"x": [1.5, 1234.5, 0.125], "y": [-2.25, np.nan, 3e-5]}, pd.Index([0, 0.5, 1], name="time")
)
SPELLINGS = {
    "clean": CLEAN,
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": 'time,x,y\n0,"1,5","-2,25"\n"0,5","1.234,5",\n1,"0,125",3e-05\n',
    "thousands": CLEAN.replace("1234.5", '"1,234.5"'),
    "spaced thousands": CLEAN.replace("1234.5", "1\u202f234.5"),
    "tabs": CLEAN.replace(",", "\t"),
    "aligned with spaces": CLEAN.replace("5,\n", "5,nan\n").replace(",", "   "),
    "padded": CLEAN.replace(",", " , "),
    "byte-order mark": "\ufeff" + CLEAN,
    "UTF-16": CLEAN.encode("utf-16"),
    "Windows-1252": ("Résumé at 20 °C\n" + CLEAN).encode("cp1252"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "titles": "Run 7, bench B\nRate,2\nSite,North,Hall\n\n" + CLEAN,
    "padded titles": "Run 7,,\n2024-01-31,,\n,,\n" + CLEAN,
    "separator hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "comments": "# a, b, c\n" + CLEAN.replace("\n0.5", "\n# paused, 3 s\n0.5"),
    "commented header": "# " + CLEAN,
    "units": CLEAN.replace("y\n", "y\ns,m,m/s\n"),
    "dashes for units": CLEAN.replace("y\n", "y\n-,-,-\n"),
    "total": CLEAN + "Total,1236.125,-2.25\n",
    "blank rows": CLEAN.replace("\n", "\n\n,,\n"),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "footer": CLEAN + "\nEnd of export\n",
    "upper case": CLEAN.upper(),
    "missing marker": CLEAN.replace("5,\n", "5,#N/A\n"),
    "typographic minus": CLEAN.replace("-2", "−2"),
    "row numbers": EXPECTED.reset_index().to_csv(),
}


@pytest.fixture
def saved(tmp_path):
    def save(content, name="data.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_clean_values(saved, spelling):
    path = saved(SPELLINGS[spelling])
    assert_frame_equal(read(path, ["x", "y"]), EXPECTED, check_names=False, check_exact=True)
    assert_frame_equal(read(path).rename(columns=str.lower), EXPECTED, check_names=False)


@pytest.mark.parametrize(
    ("content", "names"),
    [
        ('"V1","V2",\n0.5,1.5,\n2.5,3.5,\n\n', ["V1", "V2"]),
        ("0.5,1.5\n2.5,3.5\n", ["0", "1"]),
        ("0,1\n0.5,1.5\n2.5,3.5\n", ["0", "1"]),
        (",0,1\n0,0.5,1.5\n1,2.5,3.5\n", ["0", "1"]),
        ("%RH,T\n0.5,1.5\n2.5,3.5\n", ["%RH", "T"]),
        ("#,b\n0.5,1.5\n2.5,3.5\n", ["#", "b"]),
        ("% a b\n0.5 1.5\n2.5 3.5\n", ["a", "b"]),
        ("p,T\n0.5,1.5\n2.5,3.5\n", ["p", "T"]),
        ("a,b,note\n0.5,1.5,fine\n2.5,3.5,\n", ["a", "b"]),
    ],
)
def test_a_file_without_times_counts_steps(saved, content, names):
    assert_frame_equal(read(saved(content)), pd.DataFrame([[0.5, 1.5], [2.5, 3.5]], columns=names))


def test_numbers_near_a_year_are_no_dates(saved):
    assert read(saved("a\n2024.1\n2024.25\n"))["a"].to_dict() == {0: 2024.1, 1: 2024.25}


def test_whole_number_times_are_times(saved):
    assert_frame_equal(
        read(saved("t,x\n0,1\n10,2\n")),
        pd.DataFrame({"x": [1.0, 2]}, pd.Index([0.0, 10], name="t")),
    )


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%dT%H:%M:%S",
        "%Y/%m/%d %H:%M",
        "%d.%m.%Y %H:%M:%S,000",
        "%d/%m/%Y %H:%M",
        "%m/%d/%Y %I:%M %p",
        "%d %b %Y %H:%M",
        "%d-%b-%y %H:%M",
        "%B %d, %Y %H:%M",
        "%Y%m%d%H%M",
    ],
)
def test_date_spellings(saved, form):
    dates = pd.date_range("2024-01-11 13:30", periods=4, freq="20h")
    path = saved("when;x\n" + "".join(f"{date:{form}};1\n" for date in dates))
    assert list(read(path, time="when").index) == list(dates)


@pytest.mark.parametrize(
    ("content", "times"),
    [
        (
            "Date,Time,x\n2024-01-31,23:30,1\n2024-02-01,00:30,2",
            ["2024-01-31 23:30", "2024-02-01 00:30"],
        ),
        ("stamp,x\n2024-01-31,1\n2024-01-31 12:00,2", ["2024-01-31", "2024-01-31 12:00"]),
        (
            "time,x\n2024-10-27 02:30+02:00,1\n2024-10-27 02:30+01:00,2",
            ["2024-10-27 00:30Z", "2024-10-27 01:30Z"],
        ),
        (
            "time,x\n2024-01-01T00:00Z,1\n2024-01-01T01:00Z,2",
            ["2024-01-01 00:00Z", "2024-01-01 01:00Z"],
        ),
    ],
)
def test_dates_are_found(saved, content, times):
    assert list(read(saved(content)).index) == [pd.Timestamp(time) for time in times]


@pytest.mark.parametrize(
    ("content", "message", "option", "expected"),
    [
        (
            "date,x\n01/02/2024,1\n01/03/2024,2\n",
            r"row 2.*'01/02/2024' may be 2024-02-01 or 2024-01-02.*date_order",
            {"date_order": "mdy"},
            {pd.Timestamp("2024-01-02"): 1, pd.Timestamp("2024-01-03"): 2},
        ),
        (
            "t;x\n0;1.234\n1;2.500\n",
            r"row 2.*'1.234'.*decimal",
            {"decimal": ","},
            {0: 1234, 1: 2500},
        ),
        ('t,x\n0,7\n1,"2,500"\n', r"row 3.*'2,500'.*decimal", {"decimal": ","}, {0: 7, 1: 2.5}),
        ("x,y\n1,1\n,\n3,3\n", "row 3 is blank.*blank_rows", {"blank_rows": "gap"}, {0: 1, 2: 3}),
        ("x\n1\n\n3\n", "row 3 is blank.*blank_rows", {"blank_rows": "skip"}, {0: 1, 1: 3}),
        ("x\n1,5\n2,5\n", "row 2.*separator", {"separator": ";"}, {0: 1.5, 1: 2.5}),
        ("t,time,x\n0,5,1\n1,6,2\n", "'t' or 'time'.*option time", {"time": "t"}, {0: 1, 1: 2}),
    ],
)
def test_ambiguity_names_the_option_that_settles_it(saved, content, message, option, expected):
    with pytest.raises(ValueError, match=message):
        read(saved(content))
    assert read(saved(content), **option)["x"].dropna().to_dict() == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Title\n\nt,x\n0,1\n\n2,1\n1,1\n", "row 7, column 't': '1' comes before .* of row 6"),
        ("# note\nt,x\n0,1\n0,2\n", "row 4, column 't': '0' repeats .* of row 3"),
        ("t,x\n0,ERR\n1,1\n2,1\n3,1\n", "row 2, column 'x': 'ERR' is not a finite number"),
        ("t,x\n0,1\n1,inf\n2,1\n", "row 3, column 'x': 'inf'"),
        ("t,x\n0,1\n1,1e999\n", "row 3, column 'x': '1e999' is infinite"),
        ("t;x\n0;1,5\n1;2.5\n2;3,5\n", "row 3, column 'x': '2.5' is not a finite number"),
        ("t,x\n0,1\n,2\n3,3\n", "row 3, column 't': '' gives no time"),
        ("t,x\n0,1\n1,2,5\n2,1\n", "row 3 has more cells"),
        ("t,x\n0,1\n1,2\n2\n", "row 4, column 'x'.*past the end"),
        ('t,x\n0,1\n1,"2\n2,1\n3,1\n', "row 3.*quotation mark"),
        ("date,x\n2024-02-28,1\n2024-02-30,1\n", "row 3.*'2024-02-30' is not a date"),
        ("date,x\n2024-01-01 10:00,1\n2024-01-01 11:00Z,1\n", "row 3.*time zone"),
        ("t,x,x\n0,1,2\n", "columns 2 and 3 are all named 'x'"),
        ("t,u\n0,1\n", "no column 'x'. Its columns are 't', 'u'"),
        ("t,x\n", "no row holds numbers"),
        ("", "empty"),
    ],
)
def test_faults_name_the_files_own_row(saved, content, message):
    with pytest.raises(ValueError, match=f"data.csv: .*{message}"):
        read(saved(content), ["x"])


def test_interleaved_trajectories_keep_their_labels_and_order(saved):
    first, second = read(saved("run,t,x\n07,0,1\nA,0,5\n07,1,2\nA,2,6\n"), trajectory="run")
    assert [first.attrs["trajectory"], second.attrs["trajectory"]] == ["07", "A"]
    assert (first["x"].to_dict(), second["x"].to_dict()) == ({0: 1, 1: 2}, {0: 5, 2: 6})


SUFFIXES = [".csv", ".tsv", ".parquet", ".nc", ".npz"]
INDEXES = {
    "steps": pd.RangeIndex(5),
    "numbers": pd.Index(np.arange(5) * 0.1, name="time"),
    "dates": pd.date_range("2024-01-01", periods=5, freq="1500ms", name="time"),
    "durations": pd.timedelta_range(0, periods=5, freq="1500ms", name="time"),
}


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("index", INDEXES)
def test_records_come_back_exactly(tmp_path, suffix, index):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(5, 2)), INDEXES[index], ["a", "b"])
    frame.iloc[2] = np.nan
    path = tmp_path / f"data{suffix}"
    write(frame, path)
    exactly = {"check_exact": True, "check_freq": False, "check_index_type": False}  # ns or µs
    assert read(path).index.dtype.kind == frame.index.dtype.kind
    assert_frame_equal(read(path), frame, **exactly)
    write([frame, frame.head(4)], path)
    for record, expected in zip(read(path), [frame, frame.head(4)], strict=True):
        assert_frame_equal(record, expected, **exactly)


@pytest.mark.parametrize("suffix", [*SUFFIXES, ".npy"])
def test_arrays_come_back(tmp_path, suffix):
    values = np.random.default_rng(0).normal(size=(3, 4, 2))
    coords = {"time": np.arange(4) / 2, "channel": ["0", "1"]}
    array = xr.DataArray(values, coords, ("trajectory", "time", "channel"))
    write(array.transpose("channel", "time", "trajectory"), tmp_path / f"data{suffix}")
    np.testing.assert_array_equal(read(tmp_path / f"data{suffix}", ["1", "0"]), values[..., ::-1])


def test_netcdf_variables_and_fields_become_channels(tmp_path):
    rng = np.random.default_rng(0)
    u, field = rng.normal(size=(4, 3)), rng.normal(size=(2, 3, 4))
    variables = {
        "u": (("t", "run"), u),
        "h": (("site", "run", "t"), field),
        "depth": ("site", [1, 2]),
    }
    xr.Dataset(variables, {"t": [0, 2, 4, 6], "site": [10, 20]}).to_netcdf(tmp_path / "data.nc")
    array = read(tmp_path / "data.nc", ["h[20]", "U"], trajectory="run")
    np.testing.assert_array_equal(array, np.stack([field[1], u.T], axis=-1))
    assert array["time"].dtype == float
    with pytest.raises(ValueError, match="option trajectory"):
        read(tmp_path / "data.nc")


@pytest.mark.parametrize("suffix", [".parquet", ".nc", ".npy", ".npz"])
def test_a_truncated_file_is_named(tmp_path, suffix):
    path = tmp_path / f"data{suffix}"
    write(EXPECTED, path)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(ValueError, match=re.escape(f"Cannot read {path}")):
        read(path)


def test_pickled_arrays_are_not_read(tmp_path):
    np.savez(tmp_path / "data.npz", x=np.array([{}, {}]))
    with pytest.raises(ValueError, match="allow_pickle"):
        read(tmp_path / "data.npz")


def test_formulas_stay_text_and_read_back(tmp_path):
    frame = pd.DataFrame({"=1+1": [-1.5], "@x": [2.0]})
    frame.attrs["trajectory"] = "=A1"
    write([frame], tmp_path / "data.csv")
    assert (tmp_path / "data.csv").read_text() == "trajectory,'=1+1,'@x\n'=A1,-1.5,2.0\n"
    (record,) = read(tmp_path / "data.csv")
    assert_frame_equal(record, frame)
    assert record.attrs["trajectory"] == "=A1"


def test_a_failed_write_leaves_the_old_file_alone(saved, tmp_path):
    path = saved("old", "data.npy")
    with pytest.raises(ValueError, match="different lengths"):
        write([EXPECTED, EXPECTED.head(2)], path)
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])


def test_replacing_keeps_links_and_permissions(saved, tmp_path):
    target, link = saved("old"), tmp_path / "link.csv"
    target.chmod(0o600)
    link.symlink_to(target)
    with replacing(link) as draft:
        draft.write_text("new")
    assert (link.is_symlink(), target.read_text()) == (True, "new")
    assert target.stat().st_mode & 0o777 == 0o600
