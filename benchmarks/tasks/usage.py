"""What one run asked of its model."""

from dataclasses import dataclass


@dataclass
class Usage:
    calls: int = 0
    counted: int = 0
    """The calls whose tokens are known."""
    tokens: int = 0
    waited: bool = False
    """Whether a reply had yet to be written, so that the run's time is the reader's."""
