"""Names the formats that are not read, each with a way to one that is."""

import re

from hpctune.errors import BadInput

_OPTUNA = "write study.trials_dataframe().to_csv('trials.csv') in Python, and import that"
_RAY = "write results.get_dataframe().to_csv('trials.csv') in Python, and import that"
_AS_CSV = "save its table as CSV, and import that"
_TABLES_WITHIN = 2**20  # bytes of an SQLite file, whose schema comes early

_FORMATS = [
    (
        rb"SQLite format 3\0.*?CREATE TABLE desired_result",
        "an OpenTuner database, whose configurations are pickles, which hpctune never loads; "
        "docs/importing.md has a few lines of Python that write them as CSV",
    ),
    (rb"SQLite format 3\0.*?CREATE TABLE trial_params", f"an Optuna database; {_OPTUNA}"),
    (
        rb"SQLite format 3\0",
        "an SQLite database; write a table of it with sqlite3 -csv -header FILE 'select * from "
        "TABLE', and import that",
    ),
    (rb'\{"op_code": ?\d', f"Optuna's journal; {_OPTUNA}"),
    (
        rb'\{[^\n]*"iterations_since_restore"|\{\s*"(checkpoints|trial_data)": ?\[',
        f"a file of Ray Tune's own; {_RAY}",
    ),
    (
        rb"PK\x03\x04.*?(xl/|opendocument\.spreadsheet)|\xd0\xcf\x11\xe0",
        f"a spreadsheet; {_AS_CSV}",
    ),
    (rb"PK\x03\x04|\xfd7zXZ|BZh\d1AY|\x28\xb5\x2f\xfd|.{257}ustar", "an archive; unpack it first"),
    (rb"PAR1\x15|ARROW1\0", f"a Parquet or Arrow file; {_AS_CSV}"),
    (
        rb"\x80[\x02-\x05]",
        f"a Python pickle, which hpctune never loads; load it with its own tool, {_AS_CSV}",
    ),
    (rb"\x93NUMPY", f"a NumPy array; {_AS_CSV}"),
    (rb"RD[XA][23]\n", f"an R data file, such as irace's log; {_AS_CSV}"),
    (rb"\s*<.*?<(jube|analyse)\b", "JUBE's XML; import what `jube result` prints"),
    (rb"\s*<.*?KttVersion", "KTT's own format; have KTT save its results as T4"),
    (rb"\s*<(\?xml|!DOCTYPE|html)", f"XML or HTML; {_AS_CSV}"),
]


def refuse_unread(content: bytes) -> None:
    start = content[: _TABLES_WITHIN if content.startswith(b"SQLite") else 8192]
    for signature, what in _FORMATS:
        if re.match(signature, start, re.DOTALL):
            raise BadInput(f"this is {what}")
