"""Golden files name /project, /models and /state, and a test has those folders elsewhere."""

import os

import msgspec

_FOLDERS = ("project", "models", "state", "lent")


def moved(name, content, old_root, new_root):
    """A stored file with its paths under another root. The placeholders' root is empty."""
    old, new = os.fsencode(old_root), os.fsencode(new_root)
    if name.endswith(".apply"):  # MessagePack stores the length of each string
        record = msgspec.msgpack.decode(content)
        return msgspec.msgpack.encode(record | {"root": new + record["root"].removeprefix(old)})
    if name.endswith((".json", ".jsonl")):
        for folder in map(str.encode, _FOLDERS):
            content = content.replace(b'"%s/%s' % (old, folder), b'"%s/%s' % (new, folder))
    return content
