"""Logs a Keycloak client in to an Airflow that has the Keycloak auth manager."""

from typing import Any

import httpx
from pydantic import SecretStr

from sectionbot.airflow_client.errors import AirflowDenied, AirflowUnreachable
from sectionbot.airflow_client.logins import Login, access_token

JWT_BEARER = "urn:ietf:params:oauth:grant-type:jwt-bearer"
REFUSALS = (httpx.codes.BAD_REQUEST, httpx.codes.UNAUTHORIZED, httpx.codes.FORBIDDEN)


def keycloak_login(http: httpx.AsyncClient, realm_url: str, client_id: str, secret: SecretStr) -> Login:
    """The bot's own client gets a token from Keycloak, and trades it for one of Airflow's."""

    async def login() -> str:
        grant = {"grant_type": JWT_BEARER, "assertion": await _keycloak_token(http, realm_url, client_id, secret)}
        advice = (
            "List the client in Airflow's [keycloak_auth_manager] jwt_federated_client_ids, "
            "and give it an audience mapper for Airflow's client."
        )
        return await _airflow_token(http, grant, client_id, advice)

    return login


def client_credentials_login(http: httpx.AsyncClient, client_id: str, secret: SecretStr) -> Login:
    """Airflow asks Keycloak itself. It does that only for its own client."""

    async def login() -> str:
        advice = "Check the secret. Any client other than Airflow's own also needs `keycloak_realm_url`."
        return await _airflow_token(http, _client_grant(client_id, secret), client_id, advice)

    return login


def _client_grant(client_id: str, secret: SecretStr) -> dict[str, str]:
    return {"grant_type": "client_credentials", "client_id": client_id, "client_secret": secret.get_secret_value()}


async def _airflow_token(http: httpx.AsyncClient, grant: dict[str, str], client_id: str, advice: str) -> str:
    doing = f"the login of the client {client_id!r}"
    response = await http.post("/auth/token", json=grant)
    if response.status_code == httpx.codes.FORBIDDEN:
        raise AirflowDenied(f"Airflow refused {doing} (403). {advice}")
    return access_token(response, doing)


async def _keycloak_token(http: httpx.AsyncClient, realm_url: str, client_id: str, secret: SecretStr) -> str:
    # Airflow checks the token at Keycloak's userinfo endpoint, which requires the scope `openid`.
    grant = _client_grant(client_id, secret) | {"scope": "openid"}
    try:
        response = await http.post(f"{realm_url}/protocol/openid-connect/token", data=grant)
    except httpx.HTTPError as error:
        cause = str(error) or type(error).__name__
        raise AirflowUnreachable(f"Could not reach Keycloak at {realm_url}: {cause}") from error
    if response.status_code in REFUSALS:
        raise AirflowDenied(
            f"Keycloak refused the login of the client {client_id!r} ({response.status_code}). "
            "Check the secret, and that the client has a service account."
        )
    try:
        answer: Any = response.json()
        return str(answer["access_token"])
    except (LookupError, TypeError, ValueError):
        raise AirflowUnreachable(
            f"Keycloak at {realm_url} answered {response.status_code} and no token. Check `keycloak_realm_url`."
        ) from None
