"""Shares, as people write them."""

import re

from hitstream.errors import HitstreamError


def parse_share(text: str, option: str) -> float:
    """From 0 to 1, for `5%` or `0.05`. A bare 1 or 5 could mean either, and is refused."""
    match = re.fullmatch(r"(\d+(?:\.\d*)?|\.\d+)\s*(%?)", text.strip())
    if not match or float(match[1]) > 100 or (not match[2] and float(match[1]) >= 1):
        raise HitstreamError(f"{option} takes a share from 0% to 100%, such as 5%, not {text!r}.")
    return float(match[1]) / (100 if match[2] else 1)
