"""The one error family. Each message is a single line that a user can act on."""


class LangViewError(Exception):
    """Base of every error that LangView raises on purpose."""

    exit_status = 1


class InputError(LangViewError):
    """A file, a setting or the call itself is wrong."""

    exit_status = 2


class StaleError(InputError):
    """Stored results no longer follow from the footage or the settings. The message names the command to run."""


class RunError(LangViewError):
    """The input was sound, but the run could not finish."""


class StorageError(RunError):
    """The disk or the object store refused, or stayed out of reach."""


def describe(error: BaseException) -> str:
    """Put any error on one line, naming its type unless it is one of ours."""
    message = " ".join(str(error).split())
    if isinstance(error, LangViewError):
        return message
    return f"{type(error).__name__}: {message}" if message else type(error).__name__
