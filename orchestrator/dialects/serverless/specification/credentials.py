"""The Authorization header of an endpoint."""

from orchestrator.actions import http
from orchestrator.dialects.serverless import models
from orchestrator.dialects.serverless.specification.builder import SpecificationBuilder
from orchestrator.dialects.serverless.specification.secrets import Secrets
from orchestrator.plan import Expr, Fault, Scope
from orchestrator.values import Json, as_text


class _Basic(models.Model):
    username: str | None = None
    password: str | None = None
    use: models.Name | None = None


class _Bearer(models.Model):
    token: str | None = None
    use: models.Name | None = None


class _Policy(models.Model):
    REFUSED = ("certificate", "digest", "oauth2", "oidc")
    basic: _Basic | None = None
    bearer: _Bearer | None = None


def header(caller: SpecificationBuilder, secrets: Secrets, written: Json, *path: str | int) -> Expr[str] | None:
    is_reference = isinstance(written, dict) and written.keys() == {"use"}
    builder, value, path = caller.component("authentications", written["use"] if is_reference else written, *path)
    if value is None or not (policy := builder.parse(_Policy, value, *path)):
        return None
    given = policy.basic or policy.bearer
    if given is None or (policy.basic and policy.bearer):
        builder.problem("should have either 'basic' or 'bearer'", *path)
        return None
    scheme, keys = ("basic", ["username", "password"]) if policy.basic else ("bearer", ["token"])
    fields = given.model_dump(exclude_none=True)
    if list(fields) not in (keys, ["use"]):
        builder.problem(f"should have {' and '.join(keys)}, or else 'use' with the name of a secret", *path, scheme)
    caller.scheme = scheme.capitalize()
    evaluate = secrets.credential(given.use, keys) if given.use else secrets.data(builder, fields, *path, scheme)

    def authorization(scope: Scope) -> str:
        found = evaluate(scope)
        values = list(found.values()) if isinstance(found, dict) else [found]
        if None in values:
            raise Fault(f"the {keys[values.index(None)]} for {scheme} authentication is null", kind="expression")
        text = ":".join(map(as_text, values))
        return http.basic(text) if policy.basic else f"Bearer {text}"

    return authorization
