"""The errors that users see. Each message is one line that names the cause."""

from collections.abc import Iterable
from difflib import get_close_matches


class ZooError(Exception):
    """A failure whose cause lies outside the program."""


class UsageError(ZooError, ValueError):
    """A request that cannot be right, whatever the files and the network hold."""


class QueryError(UsageError):
    """A query that the model cannot answer."""


class ImageError(ZooError):
    """An image that cannot be read."""


class ConfigError(ZooError):
    """A `zoo.toml` that cannot be used."""


class PluginError(ZooError):
    """A plugin that breaks the family interface."""


class WeightsError(ZooError):
    """A checkpoint that cannot be fetched or loaded."""


class RefusedError(WeightsError):
    """The Hub answered 401, 403 or 404."""


class OfflineError(WeightsError):
    """A download is needed, and the network is unreachable or forbidden."""


def suggestion(wrong: str, choices: Iterable[str]) -> str:
    """A sentence, with a leading space, that offers the nearest choices; empty when none is near."""
    known = {choice.casefold(): choice for choice in choices}
    typed = wrong.casefold()
    nearest = [name for name in known if name.startswith(typed)][:3] or get_close_matches(typed, known, n=3)
    return f" Did you mean {' or '.join(repr(known[name]) for name in nearest)}?" if nearest else ""


def brief(error: BaseException) -> str:
    """Another library's error, short enough for one line."""
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    lines = str(error).strip().splitlines()
    return lines[0][:300].rstrip(".") if lines else type(error).__name__
