"""The names of cameras and streams. A URL may hold a password, which is never shown or stored."""

import re
from urllib.parse import quote, unquote

_SCHEME = "(?:rtsps?|rtmps?|https?|udp|tcp|rtp|srt)"
_LIVE = re.compile(rf"(?i)camera:\d{{1,3}}$|{_SCHEME}://.")
_LOGIN = re.compile(rf"(?i)\b({_SCHEME}:[/\\]{{1,2}})\S*@")
_SECRET = re.compile(r"(?i)(?<=[?&;_/])(\w*(?:pass|pwd|token|key|secret|auth|sig)\w*=)[^&\s]+")


def is_live(name: object) -> bool:
    """Whether it is `camera:N` or a stream's URL."""
    return isinstance(name, str) and bool(_LIVE.match(name))


def redacted(text: str) -> str:
    """Without the logins and secret parameters of the URLs in it."""
    return _SECRET.sub(r"\1***", _LOGIN.sub(r"\1", text)) if re.search(r":[/\\]", text) else text


def shown(address: str) -> str:
    """Also without a password that has spaces."""
    return redacted(split_login(address)[0])


def split_login(url: str) -> tuple[str, str, str]:
    """The URL without its login, the user and the password."""
    found = re.fullmatch(r"(\w+://)([^:@/]*):?(.*)@([^@]*)", url)
    return (found[1] + found[4], unquote(found[2]), unquote(found[3])) if found else (url, "", "")


def with_login(url: str, user: str, password: str) -> str:
    scheme, _, rest = url.partition("://")
    if not (rest and (user or password)):
        return url
    return f"{scheme}://{quote(user, safe='')}:{quote(password, safe='')}@{rest.rpartition('@')[2]}"
