"""URLs of databases and buckets, which keep their passwords out of everything that is shown."""

import re
from dataclasses import dataclass, field, replace
from typing import Self
from urllib.parse import quote, unquote, unquote_plus

# No scheme has one letter, which is a drive on Windows.
SCHEME = r"[A-Za-z][\w+.:-]+://"
SECRET_NAME = r"[\w-]*(?:password|passwd|pwd|secret|token|signature|credential)[\w-]*|pass|sig"
# A password may hold any character unescaped, so only "?name=" starts the parameters.
QUERY_START = r"\?(?=[\w%-]+=)"
HOST_AND_PORT = r"[^/:]*:\d+([/,].*)?"


def is_url(text: object) -> bool:
    return isinstance(text, str) and re.match(SCHEME, text) is not None


@dataclass(frozen=True, repr=False)
class Url:
    """As text it has no password, and still works where the environment supplies one."""

    scheme: str
    path: str  # with the host
    user: str = ""
    parameters: tuple[tuple[str, str], ...] = ()
    password: str = field(default="", compare=False)

    @classmethod
    def parse(cls, text: str) -> Self:
        scheme, _, rest = text.partition("://")
        scheme = scheme.lower().partition("+")[0]  # SQLAlchemy adds the name of its driver
        head, query = _split_query(rest)
        login, _, path = head.rpartition("@")
        user, colon, password = login.partition(":")
        if "/" in user or (not colon and scheme == "s3"):  # that @ is a part of the path
            user, password, path = "", "", head
        pairs = [each.partition("=") for each in re.split(r"&(?=[\w%-]+=)", query) if each]
        parameters = tuple(
            # As in libpq, a plus is a plus. A query comes from urlencode, where it is a space.
            (unquote(name), unquote_plus(value) if name == "query" else unquote(value))
            for name, _, value in pairs
        )
        return cls(scheme, path, unquote(user), parameters, unquote(password))

    def __str__(self) -> str:
        public = tuple((n, redact(value)) for n, value in self.parameters if not _is_secret(n))
        return Url(self.scheme, self.path, self.user, public).with_password()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self)!r})"

    def with_password(self) -> str:
        """For a driver, and for nothing else."""
        password = self.password and f":{quote(self.password, safe='')}"
        login = quote(self.user, safe="") + password
        query = "&".join(f"{quote(name)}={quote(value)}" for name, value in self.parameters)
        return f"{self.scheme}://{login and login + '@'}{self.path}{query and '?' + query}"

    def get(self, name: str) -> str | None:
        return dict(self.parameters).get(name)

    def with_parameters(self, **changes: str | None) -> Self:
        """None removes one."""
        merged = dict(self.parameters) | changes
        return replace(self, parameters=tuple((n, v) for n, v in merged.items() if v is not None))

    def redact(self, text: str) -> str:
        """What a driver said, which may quote the password."""
        secrets = [self.password, *(value for name, value in self.parameters if _is_secret(name))]
        for secret in filter(None, secrets):
            for spelling in (secret, quote(secret, safe="")):
                text = re.sub(rf"(?<!\w){re.escape(spelling)}(?!\w)", "***", text)
        return redact(text)


def redact(text: str) -> str:
    """Any text without the passwords of the URLs and connection strings in it."""
    if "@" in text:  # pathlib leaves one slash of the two
        text = re.sub(r"(\w\w://?[^\s:/]*):\S*@", r"\1@", text)
    return re.sub(r"(?i)(password=)('[^']*'|[^\s']+)", r"\1***", text)


def _is_secret(name: str) -> bool:
    return re.fullmatch(SECRET_NAME, name, re.IGNORECASE) is not None


def _split_query(rest: str) -> tuple[str, str]:
    head = re.split(QUERY_START, rest)[0]
    is_password = "@" not in head and re.match(r"[^/:\[]*:", head) and "@" in rest
    start = rest.rindex("@") if is_password and not re.fullmatch(HOST_AND_PORT, head) else 0
    head, query = [*re.split(QUERY_START, rest[start:], maxsplit=1), ""][:2]
    return rest[:start] + head, query
