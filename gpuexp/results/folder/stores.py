"""What a sweep's folder may decide about its MLflow store.

The folder may be someone else's, and a server gets the user's token. So it never names a host.
"""

import os
import re

from gpuexp.results.folder.sweep import SweepFolder
from gpuexp.results.stored import Option
from gpuexp.support.credentials import redact

URI_VARIABLE = "MLFLOW_TRACKING_URI"


def local_store(tracking: Option) -> str | None:
    """The stored URI, if it is a plain SQLite file.

    A folder may be someone else's, and a server gets the user's token, so no stored host is used.
    """
    uri = str(tracking.get("uri"))
    return uri if re.fullmatch(r"sqlite:///[^?*$]+", uri) else None


def unused_store_notes(sweep: SweepFolder) -> list[str]:
    """A notice if the sweep was logged to a server that the user has not named again."""
    stored, named = sweep.tracking.get("uri"), os.environ.get(URI_VARIABLE)
    if not stored or named or local_store(sweep.tracking):
        return []
    return [
        f"{sweep.path.name} names the store {redact(str(stored))}, and a folder's server is never "
        f"contacted. This goes to the mlflow.db beside it. To use that server, set {URI_VARIABLE}."
    ]
