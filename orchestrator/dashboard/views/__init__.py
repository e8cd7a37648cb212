"""What each page shows, gathered from Redis. None of this may run on the event loop."""

from typing import Any

View = dict[str, Any]  # the names that a template sees
