"""The errors that edgekit shows to users. Each message gives the cause and the next step."""


class EdgekitError(Exception):
    """The work failed."""

    exit_code = 1


class RefusedError(EdgekitError):
    """The input cannot be used; nothing was changed."""

    exit_code = 2


class OutOfMemoryError(EdgekitError):
    """The work failed in a way that a smaller plan may avoid."""

    def __init__(self, message: str, *, of_ram: bool) -> None:
        super().__init__(message)
        self.of_ram = of_ram  # False: GPU memory ran out


def cause_of(error: Exception) -> str:
    """An error's text, without the number and the path that the system adds."""
    return getattr(error, "strerror", None) or str(error)


def from_os_error(error: OSError) -> EdgekitError:
    place = f"{error.filename}: " if error.filename else ""
    return EdgekitError(f"{place}{cause_of(error)}. Check the path, its permissions and the free disk space.")
