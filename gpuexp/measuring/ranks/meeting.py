"""Where the ranks of one point find each other, and leave word of a failure."""

import hashlib
import json
import os
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from gpuexp.hardware.cuda.stores import FileStore, PrefixStore, Store, TCPStore
from gpuexp.planning.ranks import RankPosition
from gpuexp.results.plan import SWEEP_WIDE
from gpuexp.results.record import Record

_FAILURE_KEY = "failure"


@dataclass(frozen=True)
class Meeting:
    """How to reach the ranks' key-value store.

    Each process opens the store for itself, since a connection does not survive a fork.
    """

    timeout: timedelta
    # On one host the store is this file, so that no port is opened. None means torchrun's store.
    path: Path | None = None
    prefix: str = ""

    def open(self) -> Store:
        if self.path:
            store: Store = FileStore(str(self.path))
            store.set_timeout(self.timeout)
            return store
        return PrefixStore(self.prefix, _torchrun_store(self.timeout, is_server=False))


def meet_under_torchrun(record: Record, position: RankPosition) -> tuple[Meeting, Store]:
    """Returns a point's meeting and its store, which the caller must keep open.

    torchrun's store outlives a point, so each point's keys get a prefix of their own.
    """
    timeout = timedelta(seconds=position.time_limit_s(record.config["timeout_s"]))
    agent_serves = os.environ.get("TORCHELASTIC_USE_AGENT_STORE") == "True"
    store = _torchrun_store(timeout, is_server=position.rank == 0 and not agent_serves)
    config = {key: value for key, value in record.config.items() if key not in SWEEP_WIDE}
    identity = [config, record.repeat, os.environ.get("TORCHELASTIC_RESTART_COUNT")]
    name = f"gpuexp/{hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()}"
    prefix = f"{name}/{store.add(f'{name}/visits/{position.rank}', 1)}"
    return Meeting(timeout, prefix=prefix), PrefixStore(prefix, store)


def _torchrun_store(timeout: timedelta, is_server: bool) -> Store:
    address, port = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
    return TCPStore(address, port, is_master=is_server, timeout=timeout, wait_for_workers=False)


def post_failure(store: Store, failure: tuple[str, str]) -> None:
    """Posts a status and an error, unless one is there: later failures follow from the first."""
    store.compare_set(_FAILURE_KEY, "", json.dumps(failure))


def posted_failure(store: Store) -> tuple[str, str] | None:
    if not store.check([_FAILURE_KEY]):
        return None
    status, error = json.loads(store.get(_FAILURE_KEY))
    return status, error
