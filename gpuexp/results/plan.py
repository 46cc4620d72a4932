"""The form of plan.json: a sweep's own settings, and its points."""

from typing import Any, TypedDict, cast

from gpuexp.results.stored import Config, Option, Settings, SweepWideKeys, as_parts


class SweepSettings(SweepWideKeys):
    # The value of placement.devices.
    devices: Any


_TOP_LEVEL = list(SweepWideKeys.__annotations__)
# The config keys that hold for a whole sweep, and not for one point.
SWEEP_WIDE = (*_TOP_LEVEL, "placement.devices")


def is_sweep_wide(key: str) -> bool:
    return key in SWEEP_WIDE or key.partition(".")[0] in (*SWEEP_WIDE, "tune")


def sweep_settings(config: Config) -> SweepSettings:
    settings = {name: as_parts(config)[name] for name in _TOP_LEVEL}
    return cast(SweepSettings, settings | {"devices": config["placement"].get("devices")})


class StoredPoint(TypedDict):
    index: int
    label: str
    folder: str
    swept: Settings
    config: Config
    repeat: int
    arm: str | None
    is_largest: bool
    also_swept: list[str]


class PlanContent(TypedDict):
    overrides: list[str]
    swept_keys: list[str]
    import_folders: list[str]
    settings: SweepSettings
    points: list[StoredPoint]
    # The fields of a Study.
    study: dict[str, Any] | None
    config_dirs: list[str]
    rerun_of: str | None
    launcher: Option | None
    # The fields of a Tuning. `points` then holds those that were tried so far.
    tuning: dict[str, Any] | None
    # The relative difference that repeats=auto must be able to resolve.
    threshold: float


class StoredPlan(PlanContent):
    format: int
    id: str
    created: str
