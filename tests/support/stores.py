"""Reads and rewrites what is in a snapshots.dir."""

import json

import xxhash


def manifest_of(folder):
    return json.loads((folder / "manifest").read_bytes().partition(b"\n")[2])


def rewrite(path, content):
    path.unlink()
    path.write_bytes(content)


def forge(folder, *, fields=None, **parts):
    """As docs/snapshot-format.md says, with true checksums."""
    manifest = manifest_of(folder) | (fields or {})
    for name, content in parts.items():
        rewrite(folder / name, content)
        manifest[name] = {"size": len(content), "xxh128": xxhash.xxh128_hexdigest(content)}
    body = json.dumps(manifest).encode()
    head = f"fumehood-snapshot 1 {xxhash.xxh128_hexdigest(body)}\n"
    rewrite(folder / "manifest", head.encode() + body)
