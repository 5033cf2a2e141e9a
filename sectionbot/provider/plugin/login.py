"""Turns a request's Airflow login into a `Caller`."""

from collections.abc import AsyncIterator
from typing import Annotated, Any

import httpx
from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.auth.managers.models.resource_details import DagAccessEntity
from airflow.api_fastapi.core_api.security import bearer_scheme, get_user, requires_access_dag
from fastapi import Depends, HTTPException, Request, status
from fastapi.concurrency import run_in_threadpool
from fastapi.security import HTTPAuthorizationCredentials

from sectionbot.airflow_client.api import Api
from sectionbot.airflow_client.client import AirflowClient
from sectionbot.airflow_client.links import Links
from sectionbot.airflow_client.settings import LONGEST_REQUEST
from sectionbot.provider.plugin.caller import Caller, Rights
from sectionbot.provider.settings import runs_in_airflow

AIRFLOW_APP = "sectionbot.airflow_app"
"""The key under which a request's scope holds Airflow's own app."""
TOKEN_SECONDS = 600


async def logged_in_user(
    request: Request, bearer: Annotated[HTTPAuthorizationCredentials | None, Depends(bearer_scheme)]
) -> Any:
    try:
        user = await get_user(request, None, bearer)
    except HTTPException as error:
        # Airflow itself answers 403 to a token that it cannot verify.
        raise _not_logged_in(error.detail) from error
    if user is None:
        # The Keycloak auth manager finds no user when a browser has lost Keycloak's cookies.
        raise _not_logged_in("Not authenticated")
    return user


async def _caller(
    request: Request, dag_id: str, user: Annotated[Any, Depends(logged_in_user)]
) -> AsyncIterator[Caller]:
    rights = await run_in_threadpool(_rights, request, user, dag_id)
    airflow = request.scope[AIRFLOW_APP]
    url = f"{request.url.scheme}://{request.url.netloc}{airflow.root_path}"
    token = _api_token(user)
    # These requests go straight to Airflow's app in this process, so neither the URL nor the token reaches a network.
    transport = httpx.ASGITransport(airflow, raise_app_exceptions=False)
    async with httpx.AsyncClient(
        transport=transport, base_url=url, headers={"Authorization": f"Bearer {token}"}
    ) as http:
        yield Caller(rights, AirflowClient(Api(http, None, LONGEST_REQUEST.total_seconds()), Links(url)))


def _not_logged_in(detail: str) -> HTTPException:
    return HTTPException(status.HTTP_401_UNAUTHORIZED, detail, {"WWW-Authenticate": "Bearer"})


def _api_token(user: Any) -> str:
    """Under Keycloak, only `generate_api_jwt` puts in the Keycloak token that every permission check needs."""
    manager = get_auth_manager()
    generate = getattr(manager, "generate_api_jwt", manager.generate_jwt)
    return str(generate(user, expiration_time_in_seconds=TOKEN_SECONDS))


def _rights(request: Request, user: Any, dag_id: str) -> Rights:
    def may(method: Any, entity: DagAccessEntity) -> bool:
        try:
            requires_access_dag(method, entity)(request, user)
        except HTTPException:
            return False
        return True

    return Rights(
        name=user.get_name(),
        may_clear=may("PUT", DagAccessEntity.TASK_INSTANCE),
        may_write_xcoms=may("POST", DagAccessEntity.XCOM) and may("DELETE", DagAccessEntity.XCOM),
        running_is_on=runs_in_airflow(dag_id),
    )


CallerDep = Annotated[Caller, Depends(_caller)]
