"""Changes stored checkpoints."""

import hashlib
import json
from pathlib import Path

WITH_ANSWERS = Path(__file__).parent / "with_answers"


def rewrite(checkpoint, part, change):
    """Change a part or the manifest, and leave the checksums right."""
    file = checkpoint / f"{part}.json"
    state = json.loads(file.read_bytes())
    change(state)
    file.write_text(json.dumps(state))
    manifest = json.loads((checkpoint / "manifest.json").read_bytes())
    if part != "manifest":
        data = file.read_bytes()
        manifest["files"][file.name] = {"bytes": len(data), "sha256": hashlib.sha256(data).hexdigest()}
    del manifest["checksum"]
    manifest["checksum"] = hashlib.sha256(json.dumps(manifest, sort_keys=True).encode()).hexdigest()
    (checkpoint / "manifest.json").write_text(json.dumps(manifest))
