"""The boundary with Hydra: composing options, reading overrides, and typed keys."""

from pathlib import Path

_PACKAGE_DIR = Path(__file__).resolve().parents[1]
# A wheel carries conf/ inside the package; a checkout has it beside.
BUILT_IN_DIR = next(p for p in (_PACKAGE_DIR / "conf", _PACKAGE_DIR.parent / "conf") if p.is_dir())
