"""Amazon MWAA trades a web login token for an Airflow token, so the limits of InvokeRestApi do not apply."""

import asyncio

import botocore.session  # type: ignore[import-untyped]
import httpx
from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError  # type: ignore[import-untyped]

from sectionbot.airflow_client.errors import AirflowDenied, AirflowUnreachable
from sectionbot.airflow_client.logins import Login
from sectionbot.airflow_client.settings import MwaaLogin


def mwaa_login(http: httpx.AsyncClient, settings: MwaaLogin) -> Login:
    async def login() -> str:
        web_token = await asyncio.to_thread(_web_token, settings)
        response = await http.post("/pluginsv2/aws_mwaa/login", data={"token": web_token})
        if token := response.cookies.get("_token"):
            return token
        raise _fault(response.status_code)(
            f"MWAA's web server answered the login with {response.status_code} and no token. "
            f"Check that `url` is the web server of {settings.environment}."
        )

    return login


def _web_token(settings: MwaaLogin) -> str:
    doing = f"AWS gave no login token for {settings.environment}"
    try:
        mwaa = botocore.session.Session().create_client("mwaa", region_name=settings.region)
        return str(mwaa.create_web_login_token(Name=settings.environment)["WebToken"])
    except ClientError as error:
        raise _fault(error.response["ResponseMetadata"]["HTTPStatusCode"])(f"{doing}: {error}") from error
    except NoCredentialsError as error:
        raise AirflowDenied(f"{doing}: {error}") from error
    except BotoCoreError as error:
        raise AirflowUnreachable(f"{doing}: {error}") from error


def _fault(status: int) -> type[AirflowDenied | AirflowUnreachable]:
    passing = status == httpx.codes.TOO_MANY_REQUESTS or httpx.codes.is_server_error(status)
    return AirflowUnreachable if passing else AirflowDenied
