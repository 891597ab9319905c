def read_header(source):
    """The `key: value` lines before the first blank line."""
    header = source.partition("\n\n")[0]
    pairs = (line.partition(":") for line in header.splitlines())
    return {key.strip(): value.strip() for key, _, value in pairs}
