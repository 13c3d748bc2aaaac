"""Recognise the addresses of cameras and streams, and hide the secrets in them.

A URL's login and the value of any of its parameters may be a secret, so none of them is ever shown
or stored.
"""

import os
import re
from urllib.parse import quote, unquote

from engine.errors import InputError

HIDDEN = "***"

_LIVE_SCHEMES = "rtsps?|rtmps?|https?|udp|tcp|rtp|srt"
_LIVE = re.compile(rf"(?i)camera:\d{{1,3}}$|(?:{_LIVE_SCHEMES})://.")
# A URL that was taken for a path has lost a slash.
_SCHEME = re.compile(rf"(?i:\b[a-z][a-z0-9+]{{1,15}}://|\b(?:{_LIVE_SCHEMES}):[/\\]{{1,2}})")
_QUERY = r"\?[^\s=?/\\]+="
_URL_IN_TEXT = re.compile(rf"(?:{_SCHEME.pattern}|{_QUERY})\S+")
_PUNCTUATION = ".,:;)'\""

_HOST = r"(?:[\w.-]*|\[[\w:.%]+\])"
_WITHOUT_LOGIN = re.compile(
    rf"(?s){_HOST}(?::\d+)?(?:[/\\?#][^@]*|[/\\][^@?#]*\?[^@].*|[/\\?][^@]*=.*)?"
)
"""Matches a URL after its login, where an `@` can only be in the query or a path's parameter."""


def is_live(name: object) -> bool:
    """Say whether an input's name is `camera:N` or a stream's URL."""
    return isinstance(name, str) and bool(_LIVE.match(name))


def is_url(name: str) -> bool:
    """Say whether a name has a URL's scheme or query, even one that cannot be opened."""
    return bool(_URL_IN_TEXT.search(name))


def check_input_name(name: str) -> None:
    """Refuse a URL that is not a stream's, before it is taken for a path and quoted in messages."""
    if is_url(name) and not is_live(name) and not os.path.lexists(name):
        raise InputError(
            f"{shown(name)} is neither a file nor a stream. A stream's URL starts with rtsp://, "
            "rtmp://, http://, https://, udp://, tcp://, rtp:// or srt://."
        )


def shown(address: str) -> str:
    """Return an address without its login, and with the value of every parameter hidden."""
    url = split_login(address)[0]
    location, *query = re.split(r"([?#])", url, maxsplit=1)
    # Some cameras take parameters in the path, as in /user=admin&password=x/stream.
    location = re.sub(r"=[^&]*", f"={HIDDEN}", location)
    if not query:
        return location
    separator, parameters = query
    return location + separator + "&".join(map(_without_value, parameters.split("&")))


def redacted(text: str) -> str:
    """Return a text in which every URL is as `shown` gives it."""

    def replacement(match: re.Match[str]) -> str:
        url = match[0].rstrip(_PUNCTUATION)
        hidden = shown(url)
        # Punctuation after a value that was not hidden before may be a part of that value.
        ends_in_secret = hidden.endswith(HIDDEN) and not url.endswith(HIDDEN)
        return hidden if ends_in_secret else hidden + match[0][len(url) :]

    return _URL_IN_TEXT.sub(replacement, text)


def _without_value(parameter: str) -> str:
    """Hide a parameter's value. One with no value may itself be a token, so all of it is hidden."""
    name, _, value = parameter.partition("=")
    if value.strip("="):
        return f"{name}={HIDDEN}"
    return HIDDEN if parameter else ""


def split_login(url: str) -> tuple[str, str, str]:
    """Return a URL without its login, the user and the password.

    People type passwords without escaping them, so a password may hold any character.
    """
    scheme = _SCHEME.search(url)
    start = scheme.end() if scheme else 0
    rest = url[start:]
    if "@" not in rest or _WITHOUT_LOGIN.fullmatch(rest) or re.match(rf"{_HOST}[/\\]", rest):
        return url, "", ""
    signs = [match.start() for match in re.finditer("@", rest)]
    end = next((at for at in signs if _WITHOUT_LOGIN.fullmatch(rest, at + 1)), signs[-1])
    user, _, password = rest[:end].partition(":")
    return url[:start] + rest[end + 1 :], unquote(user), unquote(password)


def with_login(url: str, user: str, password: str) -> str:
    """Return a URL with this login, escaped, in place of any that it has."""
    if not (user or password):
        return url
    scheme, _, rest = split_login(url)[0].partition("://")
    if not rest:
        return url
    return f"{scheme}://{quote(user, safe='')}:{quote(password, safe='')}@{rest}"
