"""Puts the package together from its sources and the library that `cargo build` made, so no wheel is built."""

import os
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILT = ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "debug"
LIBRARY = BUILT / ("libsurgec_native.dylib" if sys.platform == "darwin" else "libsurgec_native.so")
PACKAGE = BUILT / "python" / "surgec"

assert LIBRARY.exists(), f"{LIBRARY} is missing: run `cargo build` first"
PACKAGE.mkdir(parents=True, exist_ok=True)
for stale in PACKAGE.glob("*.*"):
    stale.unlink()
for source in (ROOT / "crates/python/surgec").glob("*.*"):
    (PACKAGE / source.name).symlink_to(source)
(PACKAGE / "_native.abi3.so").symlink_to(LIBRARY)

sys.path.insert(0, str(PACKAGE.parent))
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(PACKAGE.parent), os.environ.get("PYTHONPATH")]))
