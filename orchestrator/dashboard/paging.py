"""Lists that are shown a page at a time."""


class Page:
    """One page of a list. `field` is where a URL has its number."""

    def __init__(self, of: str, number: int, size: int, total: int, field: str = "page") -> None:
        self.of, self.total, self.field = of, total, field
        self.last = max(1, -(-total // size))
        self.number = min(number, self.last)
        self.items = slice((self.number - 1) * size, min(self.number * size, total))

    def links(self) -> list[tuple[str, int | None]]:
        """Each link's label, and the page that it leads to if there is one."""
        wanted = {"First": 1, "Previous": self.number - 1, "Next": self.number + 1, "Last": self.last}
        return [(label, to if to != self.number and 1 <= to <= self.last else None) for label, to in wanted.items()]
