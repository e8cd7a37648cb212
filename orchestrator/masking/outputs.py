"""Masking secrets in a value that later steps are given, where hiding too much would corrupt their data."""

from dataclasses import dataclass
from decimal import Decimal

from orchestrator.masking.masker import Masker
from orchestrator.masking.search import DISTINCT, MASK, SHORTEST, Secrets, masked_at
from orchestrator.values import REGISTERED, Json, NotJson, Typed


@dataclass(frozen=True)
class _OutputMasker(Masker):
    short: frozenset[str] = frozenset()  # these turn up inside other texts by chance, so they count only as a whole

    def text(self, text: str) -> str:
        if text in self.short:
            return MASK
        return masked_at(text, self.known[0].spans(text, may_be_cut=False))

    def _is_known(self, number: float | Decimal) -> bool:
        return self.known[0].has_number(number, DISTINCT)

    def _masked(self, value: Json, under: str = "") -> Json:
        masked = super()._masked(value, under)
        if masked is not value and isinstance(value, Typed) and value.kind.startswith(("bytes", REGISTERED)):
            kind = value.kind.removeprefix(REGISTERED)
            raise NotJson(f"a value of the type {kind!r} holds a secret, which is never stored; leave the secret out")
        return masked


def output_without_secrets(value: Json, secrets: list[str]) -> Json:
    """Raises NotJson if one is inside bytes or a registered type, which would not survive being masked."""
    if not secrets:
        return value
    distinct = Secrets(one for one in secrets if len(one) >= DISTINCT)
    short = frozenset(one for one in secrets if SHORTEST <= len(one) < DISTINCT)
    return _OutputMasker([distinct], only_known=True, short=short).value(value)
