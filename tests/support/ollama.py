"""A folder as `ollama pull` leaves it."""

import hashlib
import json


def pull(folder, name, **layers):
    """`name` is HOST/NAMESPACE/MODEL/TAG. Each layer is bytes, or an object to write as JSON."""
    (blobs := folder / "blobs").mkdir(parents=True, exist_ok=True)
    listed = []
    for kind, content in layers.items():
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        digest = hashlib.sha256(data).hexdigest()
        (blobs / f"sha256-{digest}").write_bytes(data)
        media_type = f"application/vnd.ollama.image.{kind}"
        listed.append({"mediaType": media_type, "digest": f"sha256:{digest}", "size": len(data)})
    (manifest := folder / "manifests" / name).parent.mkdir(parents=True, exist_ok=True)
    manifest.write_text(json.dumps({"schemaVersion": 2, "layers": listed}))
