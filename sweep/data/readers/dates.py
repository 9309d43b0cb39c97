"""Converts the numbers that SAS, Stata and SPSS display as dates or times to ISO 8601 strings."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_SECONDS_PER_DAY = 86_400
_MIN_DATE, _MAX_DATE = np.datetime64("0001-01-01", "s"), np.datetime64("9999-12-31T23:59:59", "s")
_MAX_SECONDS = 1e12  # beyond year 9999 from every epoch, and far from int64 overflow


@dataclass(frozen=True)
class DateEncoding:
    """How a number encodes a date.

    Attributes:
        unit: "second", "millisecond", "day", "week", "month", "quarter", "half" or "year"; "time" for seconds since
            midnight; "opaque" for a calendar that the file does not define.
        epoch: The date that 0 encodes.
    """

    unit: str
    epoch: str = "1960-01-01"


_SPSS_EPOCH = "1582-10-14"
_SAS_FORMATS = {
    r"DATETIME|DATEAMPM|MDYAMPM|DT(DATE|MONYY|WKDATX|WEEKV|YEAR|YYQC)|([BE]|IS)8601(D[NTXZ]|LX)|NLDATM\w*"
    r"|[A-Z]{3}DFDT|JDATEYT\w*": DateEncoding("second"),
    r"TIME|TIMEAMPM|TOD|HHMM|HOUR|MMSS|([BE]|IS)8601(T[MXZ]|LZ)|NLTIM\w*|JTIME\w+": DateEncoding("time"),
    r"DATE|DAY|DOWNAME|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPSZ]?|JUL(DAY|IAN)|PDJUL[GI]|MON(NAME|TH|YY)|YYMON"
    r"|QTRR?|WEEK(DAT[EX]|DAY)|(YY)?WEEK[UVW]|WORDDAT[EX]|YEAR|([BE]|IS)8601DA|NLDATE\w*|J?NENGO\w*|MINGUO"
    r"|H(EB)?DATE|JDATE\w+|[A-Z]{3}DF(D[DEN]|DWN|M[NY]|WDX|WKX)": DateEncoding("day"),
}
_SPSS_FORMATS = {
    r"[AEJS]?DATE|QYR|MOYR|WKYR|DATETIME|YMDHMS": DateEncoding("second", _SPSS_EPOCH),
    r"[DM]?TIME": DateEncoding("time"),
}
_STATA_FORMATS = {
    r"%-?t[cC].*": DateEncoding("millisecond"),
    r"%-?t?d.*": DateEncoding("day"),
    r"%-?tw.*": DateEncoding("week"),
    r"%-?tm.*": DateEncoding("month"),
    r"%-?tq.*": DateEncoding("quarter"),
    r"%-?th.*": DateEncoding("half"),
    r"%-?ty.*": DateEncoding("year", "0000-01-01"),
    r"%-?t[bg].*": DateEncoding("opaque"),
}
_FORMATS = {
    "sas7bdat": _SAS_FORMATS,
    "xport": _SAS_FORMATS,
    "sav": _SPSS_FORMATS,
    "por": _SPSS_FORMATS,
    "dta": _STATA_FORMATS,
}
_SECONDS_PER_UNIT = {"millisecond": 1e-3, "second": 1, "time": 1, "day": _SECONDS_PER_DAY}
_MONTHS_PER_UNIT = {"month": 1, "quarter": 3, "half": 6, "year": 12}


def get_date_encoding(display_format: str, file_format: str) -> DateEncoding | None:
    """Return the encoding that a column's `display_format` implies in `file_format`, or None if it is not a date."""
    if file_format != "dta":
        display_format = display_format.upper().rstrip("0123456789.")  # without width and decimals
    patterns = _FORMATS[file_format]
    return next((encoding for pattern, encoding in patterns.items() if re.fullmatch(pattern, display_format)), None)


def format_dates(numbers: pa.Array, encoding: DateEncoding) -> pa.Array:
    """Format `numbers` as dates or times of day. Dates outside the years 1 to 9999 become null."""
    if encoding.unit == "opaque":
        return numbers
    values = np.asarray(numbers.cast(pa.float64(), safe=False).fill_null(np.nan))
    is_valid = np.isfinite(values)
    timestamps = _decode_timestamps(np.where(is_valid, values, 0), encoding)
    if encoding.unit == "time":
        return pa.array(timestamps, mask=~is_valid).cast(pa.time32("s")).cast(pa.string())
    is_valid &= (timestamps >= _MIN_DATE) & (timestamps <= _MAX_DATE)
    strings = pa.array(timestamps, mask=~is_valid).cast(pa.string())
    return pc.replace_substring(strings, " 00:00:00", "")


def _decode_timestamps(values: np.ndarray, encoding: DateEncoding) -> np.ndarray:
    """Convert finite `values` to datetime64[s]."""
    if encoding.unit in _SECONDS_PER_UNIT:
        seconds = np.clip(values, -1e20, 1e20) * _SECONDS_PER_UNIT[encoding.unit]
        return np.datetime64(encoding.epoch, "s") + np.floor(seconds.clip(-_MAX_SECONDS, _MAX_SECONDS)).astype(np.int64)
    periods = np.floor(values.clip(-1e9, 1e9)).astype(np.int64)
    if encoding.unit == "week":  # a Stata year has exactly 52 weeks
        years, weeks = np.divmod(periods, 52)
        return (np.datetime64(encoding.epoch, "Y") + years).astype("datetime64[s]") + weeks * 7 * _SECONDS_PER_DAY
    return (np.datetime64(encoding.epoch, "M") + periods * _MONTHS_PER_UNIT[encoding.unit]).astype("datetime64[s]")
