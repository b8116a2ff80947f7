"""`--data cplid`: download the public data set from its authors. A failure leaves nothing in the cache."""

import http.client
import logging
import os
import tempfile
import urllib.request
import zipfile
import zlib
from pathlib import Path

from filelock import FileLock
from tqdm import tqdm

from tfdefect.cache import cache_folder
from tfdefect.errors import UserError
from tfdefect.limits import MAX_DOWNLOAD_BYTES, check_size

log = logging.getLogger(__name__)

CPLID_URL = "https://github.com/InsulatorData/InsulatorDataSet/archive/refs/heads/master.zip"
_FOLDERS = ("Normal_Insulators", "Defective_Insulators")


def download_cplid() -> Path:
    """CPLID's folder in the cache. Only the first call uses the network."""
    folder = cache_folder() / "cplid"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if folder.is_dir():
            return folder
        url = os.environ.get("TFDEFECT_CPLID_URL", CPLID_URL)
        log.info("Downloading CPLID (Tao et al. 2018; its authors state no licence) from %s to %s", url, folder)
        try:
            with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
                archive = Path(scratch, "cplid.zip")
                _fetch(url, archive)
                _unpack(archive, Path(scratch, "content")).rename(folder)
        except (OSError, ValueError, EOFError, http.client.HTTPException, zipfile.BadZipFile, zlib.error) as error:
            raise UserError(
                f"could not get CPLID from {url}: {error}. Unzip it yourself, and give its folder to --data"
            ) from error
    return folder


def _fetch(url: str, archive: Path) -> None:
    with urllib.request.urlopen(url, timeout=60) as response, archive.open("wb") as file:
        total = int(response.headers.get("Content-Length", 0))
        with tqdm(total=total or None, unit="B", unit_scale=True, desc="CPLID", disable=None) as progress:
            while chunk := response.read(1 << 20):
                progress.update(file.write(chunk))
                check_size(url, max(total, file.tell()), MAX_DOWNLOAD_BYTES)


def _unpack(archive: Path, folder: Path) -> Path:
    with zipfile.ZipFile(archive) as content:
        check_size("the unpacked CPLID archive", sum(item.file_size for item in content.infolist()), MAX_DOWNLOAD_BYTES)
        content.extractall(folder)  # checks every CRC, and keeps every name inside the folder
    for root in (folder, *folder.iterdir()):
        if all((root / name).is_dir() for name in _FOLDERS):
            return root
    raise ValueError(f"the archive does not hold {' and '.join(_FOLDERS)}")
