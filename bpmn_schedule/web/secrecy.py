"""Keeping passwords out of the errors that we show. Users' code often quotes a connection string in one."""

import re

_IN_URL = re.compile(r"(://[^/\s:@]{0,200}:)[^\s/]{1,500}(?=@)")
_IN_SETTINGS = re.compile(r"""\b((?:password|passwd|pwd)=)('[^']*'|"[^"]*"|[^\s&;]+)""", re.IGNORECASE)


def without_passwords(text: str) -> str:
    return _IN_SETTINGS.sub(r"\1***", _IN_URL.sub(r"\1***", text))
