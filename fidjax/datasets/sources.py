"""Get a publisher's file: from a folder that the user names, or by a checked and cached download."""

import hashlib
import io
import zipfile
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pooch

from fidjax.errors import InputError
from fidjax.files import cache_folder


@dataclass(frozen=True)
class Download:
    file: str
    url: str
    sha256: str | None
    """Of the CSV itself: the archives round it are rebuilt from time to time."""
    inside: tuple[str, ...] = ()
    """The way from the download to the CSV, one name for each zip archive."""


SOURCES = {
    "compas": Download(
        "compas-scores-two-years.csv",
        "https://raw.githubusercontent.com/propublica/compas-analysis/"
        "bafff5da3f2e45eca6c2d5055faad269defd135a/compas-scores-two-years.csv",
        "c451db85908b2f7fef1d83203bedf6b71ecda0d5af468d82ae62178f91d0cc7d",
    ),
    "student": Download(
        "student-mat.csv",
        "https://archive.ics.uci.edu/static/public/320/student+performance.zip",
        "e47f9ee225e1ee6e69b7564e6dac7123e80b8486677fe111f351964cef5dec80",
        ("student.zip", "student-mat.csv"),
    ),
    "bank": Download(
        "bank-additional-full.csv",
        "https://archive.ics.uci.edu/static/public/222/bank+marketing.zip",
        "74adfc578bf77a7ff4bb1ba4a9f8709d9e3c6907342959c2c8416847e0afb4d8",
        ("bank-additional.zip", "bank-additional/bank-additional-full.csv"),
    ),
    # No checksum is published for the Census Bureau's file; the loader checks its row count instead.
    "census": Download(
        "psam_p26.csv",
        "https://www2.census.gov/programs-surveys/acs/data/pums/2018/1-Year/csv_pmi.zip",
        None,
        ("psam_p26.csv",),
    ),
}


def read(name: str, folder: str | Path | None, sep: str = ",", usecols: list[str] | None = None) -> pd.DataFrame:
    source = SOURCES[name]
    path = _download(source) if folder is None else Path(folder) / source.file
    if not path.is_file():
        raise InputError(f"{path} does not exist. Put the file from {source.url} there, or name no folder.")
    return pd.read_csv(path, sep=sep, usecols=usecols)


def _download(source: Download) -> Path:
    def fetch(url: str, output: str, _: object) -> None:
        pooch.HTTPDownloader(timeout=60)(url, output, None)
        content = Path(output).read_bytes()
        for member in source.inside:
            content = zipfile.ZipFile(io.BytesIO(content)).read(member)
        if source.sha256 not in (None, hashlib.sha256(content).hexdigest()):
            raise ValueError("its checksum is not that of the published file")
        Path(output).write_bytes(content)

    try:
        return Path(pooch.retrieve(source.url, source.sha256, source.file, cache_folder() / "data", downloader=fetch))
    except (OSError, ValueError, KeyError, zipfile.BadZipFile) as error:
        reason = type(error).__name__ if isinstance(error, OSError) else error
        raise InputError(
            f"Could not get {source.url} ({reason}). Put {source.file} in a folder, and name that folder."
        ) from error
