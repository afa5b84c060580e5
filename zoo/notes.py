"""Notes for the user. They reach stderr unless the host program configures the `zoo` logger."""

import logging

logger = logging.getLogger("zoo")


def note(message: str) -> None:
    logger.warning("%s", message)
