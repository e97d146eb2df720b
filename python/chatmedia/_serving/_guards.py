"""Tells whether a caller is this machine, and whether it holds a token."""

import hmac
import ipaddress
import re


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def names_loopback(host_header: str) -> bool:
    """Whether a Host header names this machine.

    This guards against DNS rebinding: a web page can point its own name at this machine, but Host then shows that name.
    """
    return is_loopback(re.sub(r":\d*$", "", host_header).strip("[]"))


def is_token(offered: str, token: str) -> bool:
    return hmac.compare_digest(offered.encode(errors="replace"), token.encode())
