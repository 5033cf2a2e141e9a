"""Reads from an Airflow token how long it can be used."""

import json
import math
from base64 import urlsafe_b64decode
from typing import Any


def keycloak_lifetime(token: str) -> float:
    """Returns the lifetime in seconds of the Keycloak token inside an Airflow token, or infinity if it holds none."""
    try:
        inner = _claims(_claims(token)["access_token"])
        return float(inner["exp"] - inner["iat"])
    except (AttributeError, LookupError, TypeError, ValueError):
        return math.inf


def _claims(token: str) -> Any:
    """The signature is not checked, because the claims only decide when to log in again."""
    return json.loads(urlsafe_b64decode(token.split(".")[1] + "=="))
