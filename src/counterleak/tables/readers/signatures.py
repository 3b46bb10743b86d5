"""Recognise the formats that are not read, so that a refusal names its true cause."""

import re
from pathlib import Path

from counterleak.core.errors import InputError

_LENGTH = 512
_CONVERT, _UNPACK = "save it as CSV or Parquet", "unpack it first"
_UNREAD = {
    rb"\xd0\xcf\x11\xe0": ("an old or encrypted Office file", "save it as xlsx or CSV"),
    rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01": ("a Stata file", _CONVERT),
    rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}": ("a SAS file", _CONVERT),
    rb"\$FL[23]": ("an SPSS file", _CONVERT),
    rb"RD[XA][23]\n|X\n\0\0\0": ("an R data file", _CONVERT),
    rb"MATLAB \d\.\d MAT": ("a MATLAB file", _CONVERT),
    rb"ARROW1|FEA1|\xff{4}": ("an Arrow or Feather file", _CONVERT),
    rb"ORC[\0-\x1f]": ("an ORC file", _CONVERT),
    rb"Obj\x01": ("an Avro file", _CONVERT),
    rb"\x89HDF": ("an HDF5 file", _CONVERT),
    rb"\x93NUMPY": ("a NumPy file", _CONVERT),
    rb"\x80[\x02-\x05]": ("a Python pickle", _CONVERT),
    rb"SQLite format 3|.{8}DUCK.\0": ("a database", "export its table as CSV or Parquet"),
    rb"%PDF-": ("a PDF file", _CONVERT),
    rb"(?i)(\xef\xbb\xbf)?\s*<(\?xml|!doctype|html|table)": ("an XML or HTML file", _CONVERT),
    rb"(?i)(\s|%[^\n]*\n)*@relation\s": ("an ARFF file", _CONVERT),
    rb"BZh\d1AY": ("packed with bzip2", _UNPACK),
    rb"\xfd7zXZ": ("packed with xz", _UNPACK),
    rb"\x28\xb5\x2f\xfd": ("packed with Zstandard", _UNPACK),
    rb"7z\xbc\xaf|Rar!\x1a|.{257}ustar[ \0]": ("a 7z, RAR or tar archive", _UNPACK),
    # These are read, but not from inside an archive.
    rb"PAR1\x15|PK\x03\x04|\x1f\x8b": ("an archive of a file that is not text", _UNPACK),
}


def check_is_text(content: bytes, path: Path) -> None:
    """Refuse content that starts like a format which is not a text table."""
    for start, (kind, advice) in _UNREAD.items():
        if re.match(start, content[:_LENGTH], re.DOTALL):
            raise InputError(f"{path} is {kind}; {advice}.")
