"""Whether a Leap token is configured, found as D-Wave's client finds it, with no request."""

import logging
from typing import Any

from qsolve.ledger import HardwareError


def has_token() -> bool:
    """Return whether the environment or a dwave.conf file holds a token, be it good or bad."""
    return bool(find_token())


def find_token(**config: Any) -> str | None:
    """Return the token that a client with this configuration would use."""
    from dwave.cloud.config import ConfigFileError, load_config

    logger = logging.getLogger("dwave.cloud")
    if logger.level == logging.NOTSET:
        logger.setLevel(logging.INFO)  # its debug lines hold the token, and a verbose run would save them
    try:
        return load_config(**config).get("token")
    except (ConfigFileError, ValueError) as error:
        raise HardwareError(  # the parser's own error quotes the file's lines
            f"D-Wave's configuration cannot be used: {error}. Mend it, or make a new one with `dwave setup`."
        ) from None
