"""Keeping secrets and credentials out of what is stored, logged and shown."""

from orchestrator.masking.masker import Masker, credentials_in, without_credentials, without_secrets
from orchestrator.masking.outputs import output_without_secrets
from orchestrator.masking.search import DISTINCT, MASK, Secrets
from orchestrator.masking.structure import may_hold_credentials

__all__ = [
    "DISTINCT",
    "MASK",
    "Masker",
    "Secrets",
    "credentials_in",
    "may_hold_credentials",
    "output_without_secrets",
    "without_credentials",
    "without_secrets",
]
