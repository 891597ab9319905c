"""The key paths and value types of JSON, and what a later version has lost of them."""

from collections import defaultdict

_MAPS = (".attempts", ".tensors")  # their keys are data
_FOREIGN = (".arguments", ".parameters")  # a model or a server chooses what is in them
_TYPES = {bool: "boolean", int: "integer", float: "number", str: "string", bytes: "bytes", type(None): "null"}


def _typed_paths(path, value):
    if isinstance(value, dict):
        yield path, "object"
        for key, item in () if path.endswith(_FOREIGN) else value.items():
            yield from _typed_paths(f"{path}.{'*' if path.endswith(_MAPS) else key}", item)
    elif isinstance(value, list | tuple):
        yield path, "array"
        for item in value:
            yield from _typed_paths(f"{path}[]", item)
    else:
        yield path, next(name for kind, name in _TYPES.items() if isinstance(value, kind))


def shape_of(samples):
    """Each path, such as `.files[].added`, with the types that it has in any sample."""
    found = defaultdict(set)
    for sample in samples:
        for path, kind in _typed_paths("", sample):
            found[path].add(kind)
    return {path or ".": " ".join(sorted(kinds)) for path, kinds in sorted(found.items())}


def breaches(released, today):
    """Both map a name to a shape. A key may be added, and one that was only ever null may gain a type."""
    for name, shape in released.items():
        for path, kinds in shape.items():
            if path not in today.get(name, {}):
                yield f"{name}: {path} is gone"
            elif not _agree(set(kinds.split()), set(today[name][path].split())):
                yield f"{name}: {path} was {kinds}, and is {today[name][path]}"


def _agree(released, today):
    if "number" in released:  # a measured figure may happen to be whole
        released, today = ({"number" if kind == "integer" else kind for kind in kinds} for kinds in (released, today))
    return released == {"null"} or released - {"null"} <= today <= released


def cut_to(released, today):
    """`today` without the keys that were added since, so that it equals `released` if nothing was lost."""
    if isinstance(released, dict) and isinstance(today, dict):
        return {key: cut_to(released[key], value) for key, value in today.items() if key in released}
    if isinstance(released, list) and isinstance(today, list) and len(released) == len(today):
        return list(map(cut_to, released, today))
    return today
