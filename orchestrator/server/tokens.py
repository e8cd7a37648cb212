"""The key and secret, and the tokens that they are exchanged for.

A token is its expiry, signed with the secret. So every server that has the secret accepts it, and none stores it.
"""

import hmac
import os
import time
from dataclasses import dataclass, field
from typing import Literal, Self

from orchestrator.errors import Refused

KEY, SECRET = "ORCHESTRATOR_API_KEY", "ORCHESTRATOR_API_SECRET"
LIFETIME_SECONDS = 3600  # the SDKs renew theirs after 45 minutes

_SHORTEST_SECRET = 16  # whoever has seen a token can try secrets against it at leisure


@dataclass(frozen=True)
class Keys:
    key: str
    secret: str = field(repr=False)

    @classmethod
    def from_environment(cls) -> Self | None:
        key, secret = (os.environ.get(name, "").strip() for name in (KEY, SECRET))
        if not (key or secret):
            return None
        if not (key and secret):
            raise Refused(f"{SECRET if key else KEY} is not set, and {KEY if key else SECRET} is of no use without it")
        if len(secret) < _SHORTEST_SECRET:
            raise Refused(f"{SECRET} needs at least {_SHORTEST_SECRET} characters; `openssl rand -hex 32` makes one")
        return cls(key, secret)

    def exchange(self, key: str, secret: str) -> str | None:
        """A token, if both are right. Signatures are compared, so the time tells neither which is wrong nor how."""
        if not hmac.compare_digest(Keys(key, secret)._signature(secret), self._signature(self.secret)):
            return None
        expiry = str(int(time.time()) + LIFETIME_SECONDS)
        return f"{expiry}.{self._signature(expiry)}"

    def fault(self, token: str) -> Literal["INVALID_TOKEN", "EXPIRED_TOKEN"] | None:
        """What is wrong with a token, in the words on which an SDK asks for another."""
        expiry, _, signature = token.partition(".")
        if not hmac.compare_digest(signature.encode(), self._signature(expiry).encode()):
            return "INVALID_TOKEN"
        return "EXPIRED_TOKEN" if int(expiry) <= time.time() else None

    def _signature(self, text: str) -> str:
        return hmac.new(os.fsencode(self.secret), ascii((self.key, text)).encode(), "sha256").hexdigest()
