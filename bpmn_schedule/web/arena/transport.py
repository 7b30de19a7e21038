"""What every request to Arena or the upstream proxy has in common."""

import ssl
from functools import cache
from typing import Any
from urllib.parse import quote


@cache
def client_options() -> dict[str, Any]:
    """A key goes to its own URL alone: not after a redirect, nor through a proxy that the environment names."""
    return {"follow_redirects": False, "trust_env": False, "verify": ssl.create_default_context()}


def path(*segments: object) -> str:
    """Each segment stays one, even `..`, which a URL library would otherwise resolve."""
    quoted = (quote(str(segment), safe=":") for segment in segments)
    return "".join("/" + (text if text.strip(".") else text.replace(".", "%2E")) for text in quoted)
