"""Keep the credentials in a URI out of everything that is stored or shown."""

import re

HIDDEN = "***"

_URI = re.compile(r"(?P<scheme>[A-Za-z][\w+]*)://(?P<rest>\S*[^\s'\",.:;)])")
# A secret key may hold a slash that should have been escaped. Only S3 never has HOST:PORT/ there.
_PASSWORD = re.compile(r"[^/:@?]*:[^@]*@([^/?@]*@)*")
_HOST_AND_PORT = re.compile(r"[^/:@]*:\d+([/?]|$)")
_USER = re.compile(r"(?!anonymous@)[^/:@?]+@")
# In these, the name before an @ is a container or a user, and not a token.
_NAMED_SCHEMES = {"abfs", "abfss", "hdfs", "viewfs"}
# The options of pyarrow's file systems that are no secret. The value of any other is hidden.
_PLAIN_OPTIONS = re.compile(
    r"region|scheme|endpoint_override|allow_\w+|tls_\w+|smart_defaults|location|project_id"
    r"|retry_limit_seconds|enable_tls|credential_kind|\w+_storage_authority|background_writes"
    r"|replication|buffer_size|default_block_size|user|use_mmap"
)


def redact(text: str) -> str:
    """The text, with *** for the keys, passwords and tokens of each URI in it."""
    return _URI.sub(lambda uri: f"{uri['scheme']}://{_redact(uri['scheme'], uri['rest'])}", text)


def is_redacted(uri: str) -> bool:
    return f"://{HIDDEN}@" in uri or f"={HIDDEN}" in uri.partition("?")[2]


def _redact(scheme: str, rest: str) -> str:
    login = _PASSWORD.match(rest) if scheme == "s3" or not _HOST_AND_PORT.match(rest) else None
    if not login and scheme not in _NAMED_SCHEMES:
        login = _USER.match(rest)
    if login:
        rest = f"{HIDDEN}@{rest[login.end() :]}"
    path, mark, query = rest.partition("?")
    options = (option.partition("=") for option in query.split("&"))
    shown = (
        f"{key}={HIDDEN}" if value and not _PLAIN_OPTIONS.fullmatch(key) else key + sign + value
        for key, sign, value in options
    )
    return path + mark + "&".join(shown)
