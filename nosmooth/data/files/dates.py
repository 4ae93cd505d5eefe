"""Read a column of dates or clock times, and never guess the order of day and month."""

import pandas as pd

from nosmooth.data.files.numbers import refuse

DATE_ORDERS = ("dmy", "mdy", "ymd")
SHORT_DATE = r"\d{1,2}[./-]\s?\d{1,2}[./-]\s?(\d{4}|\d\d)\b"
LONG_DATE = r"\d{4}[./-]\d{1,2}[./-]\d{1,2}|\d{4}[/-]\d{1,2}$|\d{8}[T ]\d"
MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
NAMED_DATE = rf"(?i)(.*{MONTH}.*\d{{4}}|\d{{1,2}}[ -]{MONTH}[ -]\d\d\b)"
COMPACT_DATE = r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(([01]\d|2[0-3])([0-5]\d){1,2})?"
DURATION = r"(-?\d+ days? )?\+?\d+:\d\d(:\d\d)?(\.\d+)?$|-?\d+ days?$"
CLOCK = r"(?i)\d+:\d\d(:\d\d)?(\.\d+)?\s?[ap]m$"
OFFSET = r".*\d:?\d\d(\.\d+)?\s?(Z|UTC|GMT|[-+]\d\d:?(\d\d)?)$"


def are_dates(cells: pd.Series) -> bool:
    """Whether a column holds dates or durations."""
    if cells.dtype.kind in "Mmfiub":
        return cells.dtype.kind in "Mm"
    text = cells.head(100).astype("string[pyarrow]").dropna()
    forms = (SHORT_DATE, LONG_DATE, NAMED_DATE, r"\d+:\d\d", r"\d+ days?")
    return any(2 * text.str.match(f"({form})").sum() > len(text) for form in forms)


def are_compact_dates(cells: pd.Series) -> bool:
    """Whether every cell is a date of the form 20240131, which would also pass for a number."""
    head = cells.head(1).astype("string[pyarrow]")
    return all(c.astype(head.dtype).str.fullmatch(COMPACT_DATE).all() for c in (head, cells))


def parse_dates(cells: pd.Series, date_order: str | None) -> pd.Series:
    """Return `cells` as datetimes or, if they give no date, as timedeltas."""
    if cells.dtype.kind in "Mm":
        return cells
    text = cells.astype("string[pyarrow]").str.replace(r"(:\d\d),(\d+)", r"\1.\2", regex=True)
    text = text.str.replace("[\u00a0\u202f]", " ", regex=True)
    if text.str.match(f"({DURATION})").all():
        text = text.str.replace(r"^(\d+:\d\d\.\d+)$", r"0:\1", regex=True)  # minutes and seconds
        return pd.to_timedelta(text.str.replace(r"^(\d+:\d\d)$", r"\1:00", regex=True))
    if text.str.match(CLOCK).all():
        return _to_datetime("2000-01-01 " + text) - pd.Timestamp("2000-01-01")

    known = text.str.match(f"({SHORT_DATE}|{LONG_DATE}|{COMPACT_DATE}$)")
    refuse(cells[~(known | text.str.match(NAMED_DATE))], "is not a date. Write 2024-01-31 13:45:00")
    zoned = text.str.match(OFFSET) & text.str.contains(r"[:T]")
    refuse(
        cells[~zoned & text.str.contains(r":\d\d\s*[A-Z]{3,5}\b")],
        "names a time zone in a way that is not unique. Give its offset, as in +01:00",
    )
    refuse(
        cells[zoned != zoned.iloc[0]],
        f"and row {cells.index[0]} do not both give a time zone. Give it in all rows or none",
    )
    dates = _in_order(text, cells, date_order)
    refuse(cells[dates.isna()], "is not a date. Correct it, or check the option date_order")
    if not zoned.iloc[0]:
        return dates
    # Offsets change with summer time; the instants are kept, and shown at the last offset.
    offset = text.tail(1).str.extract(r"([-+]\d\d):?(\d\d)?$").fillna("00").iloc[0]
    zone = f"{offset[0]:+>3}:{offset[1]}"
    return dates.dt.tz_localize("UTC").dt.tz_convert(zone)


def _in_order(text: pd.Series, cells: pd.Series, date_order: str | None) -> pd.Series:
    """Parse under each order of day, month and year that fits, and insist that they agree."""
    short = text.str.match(SHORT_DATE)
    if not short.any():
        return _to_datetime(text)
    parts = text[short].str.extract(r"(\d+)[./-]\s?(\d+)[./-]\s?(\d+),?(.*)")
    orders = [date_order] if date_order else list(DATE_ORDERS)
    days = {}
    for order in orders:
        year, month, day = (parts[order.index(letter)] for letter in "ymd")
        century = (year >= "69").map({True: "19", False: "20"}).where(year.str.len() == 2, "")
        spelled = century + year + "-" + month.str.zfill(2) + "-" + day.str.zfill(2)
        valid = pd.to_datetime(spelled, format="%Y-%m-%d", errors="coerce").notna()
        days[order] = spelled.where(valid)
    fewest = min(spelled.isna().sum() for spelled in days.values())
    best, *rivals = (order for order in orders if days[order].isna().sum() == fewest)
    for rival in rivals:
        differ = (days[best] != days[rival]).fillna(False)
        refuse(
            cells[short][differ].head(1),
            f"may be {days[best][differ].head(1).sum()} or {days[rival][differ].head(1).sum()}. "
            f"Set the option date_order to {best!r} or {rival!r}",
        )
    return _to_datetime(text.mask(short, days[best] + parts[3]))


def _to_datetime(text: pd.Series) -> pd.Series:
    """Return naive datetimes, in UTC where an offset is given, and NaT where there is no date."""
    dates = pd.to_datetime(text, format="ISO8601", errors="coerce", utc=True).dt.as_unit("ns")
    if (rest := dates.isna()).any():  # one by one, and so slower
        dates = dates.fillna(pd.to_datetime(text[rest], format="mixed", errors="coerce", utc=True))
    return dates.dt.tz_localize(None)
