def with_scheme(address):
    """Put https:// in front of an address that has no scheme."""
    address = address.strip()
    if "://" in address:
        return address
    address = "https://" + address
