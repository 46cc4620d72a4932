"""The minimum bytes that a step must move: each input read once, and each output written once.

Intermediate values could stay on the chip, if the step were one perfect kernel.
"""

from dataclasses import dataclass, field

import torch
from torch.multiprocessing.reductions import StorageWeakRef

from gpuexp.counting.accesses import Access, Region, union_bytes
from gpuexp.hardware.cuda.private_torch import storage_id


@dataclass
class _Storage:
    # Holding it also keeps the storage's id from being reused.
    reference: StorageWeakRef
    # The step allocated it.
    is_new: bool
    # Only reads of data that was there before the step.
    read: set[Region] = field(default_factory=set)
    written: set[Region] = field(default_factory=set)
    # Nothing read the last write, so it must be an output of the step.
    is_unread: bool = False

    def was_written(self, region: Region) -> bool:
        return region in self.written or any(own.covers(region) for own in self.written)


class MinBytes:
    def __init__(self) -> None:
        self._storages: dict[int, _Storage] = {}
        # The bytes moved if each operator reads its inputs from memory and writes its results.
        self.unfused_bytes = 0

    def add(self, new: list[torch.Tensor], accesses: list[Access], is_recomputation: bool) -> None:
        for tensor in new:
            self._storage_of(tensor, is_new=True)
        for access in accesses:
            region = access.region
            storage = self._storage_of(access.tensor, is_new=False)
            self.unfused_bytes += region.size_bytes
            storage.is_unread = access.is_write and not (access.is_by_product or is_recomputation)
            if access.is_write:
                storage.written.add(region)
            elif not (storage.is_new or storage.was_written(region)):
                storage.read.add(region)

    def _storage_of(self, tensor: torch.Tensor, is_new: bool) -> _Storage:
        if (key := storage_id(tensor)) not in self._storages:
            self._storages[key] = _Storage(StorageWeakRef(tensor.untyped_storage()), is_new)
        return self._storages[key]

    def results(self, returned: set[int]) -> set[int]:
        """The ids of the storages that the step returned, kept, or wrote and never read."""
        return {
            key
            for key, storage in self._storages.items()
            if storage.written
            and (key in returned or storage.is_unread or not storage.reference.expired())
        }

    def least_bytes(self, results: set[int]) -> int:
        read_bytes = sum(union_bytes(storage.read) for storage in self._storages.values())
        return read_bytes + sum(union_bytes(self._storages[key].written) for key in results)
