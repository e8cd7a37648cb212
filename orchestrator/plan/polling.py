"""How a run's tasks are offered to the workers that poll for them."""

from msgspec import Struct

ANY_TASK = "*"
NO_DOMAIN = "NO_DOMAIN"


class Polling(Struct, frozen=True, omit_defaults=True):
    domains: dict[str, str] = {}  # by the name of a task, or ANY_TASK: those to choose from, with commas between
    priority: int = 0  # the highest is polled first
    # Makes it a test run, where only work of these kinds is done. Any other, and every task, waits for an update.
    performed: tuple[str, ...] | None = None

    def choices(self, task: str) -> list[str]:
        """The domains that a task may go to, in order. The plain queue is the empty one."""
        names = [name.strip() for name in self.domains.get(task, self.domains.get(ANY_TASK, "")).split(",")]
        return ["" if name.upper() == NO_DOMAIN else name for name in names]
