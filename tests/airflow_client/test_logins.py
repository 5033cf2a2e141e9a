"""These tests try each login. The vendors' libraries get made-up credentials and loopback endpoints."""

import asyncio
import json
import os
import ssl
import traceback
from contextlib import aclosing

import aiohttp
import pytest
import trustme
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from freezegun import freeze_time
from google.auth import jwt
from pydantic import ValidationError

from sectionbot.airflow_client.client import connect
from sectionbot.airflow_client.errors import AirflowDenied, AirflowError, AirflowUnreachable
from sectionbot.airflow_client.settings import AirflowSettings
from tests.support.fake_airflow import FakeAirflow

SECRET = "hunter2-secret"


async def many_reads(client):
    return await asyncio.gather(*(client.dag("release") for _ in range(8)), return_exceptions=True)


@pytest.mark.parametrize("loss", ["expire_tokens", "revoke_tokens"])
async def test_requests_share_one_login_and_one_refresh(fake, client, loss):
    first = await many_reads(client)
    getattr(fake, loss)()
    assert await many_reads(client) == first == [await client.dag("release")] * len(first)
    assert len(fake.received("/auth/token")) == 2


async def test_a_write_goes_through_once_after_a_refresh(fake, client):
    await client.dag("release")
    fake.expire_tokens()
    await client.clear("release", "r", ["build"], dry_run=False)
    assert fake.dags["release"].runs["r"].executed == ["build", "build"]


async def test_a_wrong_password_is_tried_once_and_not_remembered(fake, client_with):
    client = client_with(password=SECRET)
    assert {type(result) for result in await many_reads(client)} == {AirflowDenied}
    assert len(fake.received("/auth/token")) == 1
    fake.password = SECRET
    assert (await client.dag("release")).dag_id == "release"


@pytest.mark.parametrize(
    "login",
    [{"username": "u", "password": SECRET}, {"token": SECRET}, {"token": f"{SECRET}\nX"}, {"token": SECRET + "é\x00"}],
)
async def test_no_error_holds_the_secret(client_with, login):
    with pytest.raises(AirflowError) as raised:
        await client_with(login=login).dag("release")
    assert SECRET not in "".join(traceback.format_exception(raised.value))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({}, "exactly one login"),
        ({"username": "u"}, "SECTIONBOT_AIRFLOW__<NAME>__PASSWORD"),
        ({"token": SECRET, "keycloak_realm_url": "https://example.com/realms/a"}, "needs `client_id`"),
        ({"client_id": "c"}, "SECTIONBOT_AIRFLOW__<NAME>__CLIENT_SECRET"),
        ({"username": "u", "password": SECRET, "token": SECRET}, "exactly one login"),
        ({"token": SECRET, "url": "airflow.example.com"}, "http"),
        ({"token": SECRET, "url": f"https://u:{SECRET}@example.com"}, "no login"),
        ({"token": SECRET, "pasword": SECRET}, "pasword"),
    ],
)
def test_bad_settings_name_the_cause(settings, cause):
    with pytest.raises(ValidationError, match=cause) as raised:
        AirflowSettings(**{"url": "https://example.com"} | settings)
    assert SECRET not in str(raised.value)


async def test_a_ready_token_under_a_path_prefix(client_with):
    async with FakeAirflow(prefix="/d1a2b3c") as airflow:
        client = client_with(url=f"{airflow.url}/api/v2/", login={"token": airflow.issue_token() + "\n"})
        assert await client.dags() == []
        airflow.expire_tokens()
        with pytest.raises(AirflowDenied):
            await client.dags()
        assert [request.path for request in airflow.requests] == ["/dags", "/dags"]


async def test_client_credentials(fake, client_with):
    fake.credentials = lambda: {"grant_type": "client_credentials", "client_id": "bot", "client_secret": SECRET}
    assert len(await client_with(login={"client_id": "bot", "client_secret": SECRET}).dags()) == 1
    with pytest.raises(AirflowDenied, match="the client 'bot'"):
        await client_with(login={"client_id": "bot", "client_secret": "wrong"}).dags()


@pytest.mark.parametrize(
    ("status", "page", "fault", "told"),
    [
        (401, f'{{"error": "{SECRET}"}}', AirflowDenied, "Keycloak refused the login of the client 'bot'"),
        (404, '{"error": "Realm does not exist"}', AirflowUnreachable, "Check `keycloak_realm_url`"),
        (200, "<html>", AirflowUnreachable, "answered 200 and no token"),
        (503, "[]", AirflowUnreachable, "answered 503"),
    ],
)
async def test_a_keycloak_that_gives_no_token_is_named(client_with, status, page, fault, told):
    async def keycloak(_):
        return web.Response(status=status, text=page)

    async with RawTestServer(keycloak) as server:
        login = {"client_id": "bot", "client_secret": SECRET, "keycloak_realm_url": str(server.make_url("/realms/a"))}
        with pytest.raises(fault, match=told) as raised:
            await client_with(login=login).dags()
    assert SECRET not in str(raised.value)
    with pytest.raises(AirflowUnreachable, match="Could not reach Keycloak"):
        await client_with(login=login).dags()


async def test_a_private_ca(client_with, tmp_path):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(ca_file := tmp_path / "ca.pem")
    async with FakeAirflow(ssl_context=context) as airflow:
        assert await client_with(url=airflow.url, ca_file=ca_file).dags() == []
        with pytest.raises(AirflowUnreachable, match="CERTIFICATE_VERIFY_FAILED"):
            await client_with(url=airflow.url).dags()
    ca_file.write_text("not a certificate")
    with pytest.raises(AirflowError, match="no readable PEM"):
        client_with(ca_file=ca_file)


async def test_a_proxy(fake, client_with):
    carried = []

    async def forward(request):
        carried.append((request.path, aiohttp.BasicAuth.decode(request.headers["Proxy-Authorization"]).password))
        headers = {name: request.headers.get(name, "") for name in ("Authorization", "Content-Type")}
        body = await request.read() or None
        async with aiohttp.request(request.method, fake.url + request.path, headers=headers, data=body) as answer:
            return web.json_response(await answer.json(), status=answer.status)

    async with RawTestServer(forward) as proxy:
        await client_with(proxy=f"http://bot:{SECRET}@127.0.0.1:{proxy.port}").dag("release")
    assert carried == [("/auth/token", SECRET), ("/api/v2/dags/release", SECRET)]
    with pytest.raises(AirflowError, match="`proxy` must be"):
        client_with(proxy=f"ftp://bot:{SECRET}@127.0.0.1")


async def test_a_google_service_account(fake, client_with, tmp_path):
    claims = []

    async def oauth(request):
        claims.append(jwt.decode((await request.post())["assertion"], verify=False))
        if len(claims) > 2:
            return web.json_response({"error": "invalid_grant", "error_description": "Disabled"}, status=400)
        return web.json_response({"access_token": fake.issue_token(), "expires_in": 3600})

    async with RawTestServer(oauth) as google:
        private_key = trustme.CA(key_type=trustme.KeyType.RSA).private_key_pem.bytes().decode()
        key = {"client_email": "bot@example.com", "private_key": private_key, "token_uri": str(google.make_url("/"))}
        (key_file := tmp_path / "key.json").write_text(json.dumps(key))
        client = client_with(login={"google": {"key_file": key_file}})
        for _ in range(2):
            assert len(await client.dags()) == 1
            fake.expire_tokens()
        with pytest.raises(AirflowDenied, match="invalid_grant"):
            await client.dags()
    assert (claims[0]["iss"], claims[0]["scope"]) == (
        "bot@example.com",
        "https://www.googleapis.com/auth/cloud-platform",
    )
    key_file.write_text(SECRET)
    with pytest.raises(AirflowDenied, match="not a readable service account key"):
        await client.dags()


async def test_mwaa(client_with, monkeypatch):
    airflow = FakeAirflow()

    async def aws(request):
        assert "Credential=AKIDTEST/" in request.headers["Authorization"]
        if request.path != "/webtoken/prod":
            return web.json_response(
                {"Message": "No"}, status=403, headers={"x-amzn-ErrorType": "AccessDeniedException"}
            )
        return web.json_response({"WebToken": SECRET})

    async def web_login(request):
        assert (await request.post())["token"] == SECRET
        response = web.Response(status=302, headers={"Location": "/"})
        response.set_cookie("_token", airflow.issue_token())
        return response

    airflow.app.router.add_post("/pluginsv2/aws_mwaa/login", web_login)
    async with airflow, RawTestServer(aws) as endpoint:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            monkeypatch.delenv(name)
        for name, value in {
            "ACCESS_KEY_ID": "AKIDTEST",
            "SECRET_ACCESS_KEY": "made-up",
            "CONFIG_FILE": os.devnull,
            "SHARED_CREDENTIALS_FILE": os.devnull,
            "EC2_METADATA_DISABLED": "true",
            "DISABLE_HOST_PREFIX_INJECTION": "true",
            "ENDPOINT_URL": f"http://127.0.0.1:{endpoint.port}",
        }.items():
            monkeypatch.setenv(f"AWS_{name}", value)

        def client_of(environment):
            return client_with(url=airflow.url, login={"mwaa": {"environment": environment, "region": "eu-west-1"}})

        assert await client_of("prod").dags() == []
        with pytest.raises(AirflowDenied, match="AccessDeniedException"):
            await client_of("other").dags()


async def test_a_429_does_not_hide_that_the_password_was_refused(fake, client_with):
    client = client_with(password=SECRET)
    with pytest.raises(AirflowDenied):
        await client.dag("release")
    fake.fail(429, "/auth/token")
    with pytest.raises(AirflowDenied, match="refused the login"):
        await client.dag("release")
    with pytest.raises(AirflowUnreachable, match="after failed logins"):
        await client_with().dag("release")


async def test_a_refused_password_is_tried_again_after_a_pause(fake, client_with):
    client = client_with(password=SECRET)
    with freeze_time(tick=True, real_asyncio=True) as clock:
        for _ in range(5):
            with pytest.raises(AirflowDenied, match="refused the login"):
                await client.dag("release")
        assert len(fake.received("/auth/token")) == 2
        fake.password = SECRET
        clock.tick(46)
        assert (await client.dag("release")).dag_id == "release"


async def test_a_changed_token_and_proxy_are_used_by_the_next_request(fake):
    settings = [AirflowSettings(url=fake.url, token=SECRET, proxy="http://127.0.0.1:1")]
    async with aclosing(connect(settings[0], current=lambda: settings[-1])) as client:
        with pytest.raises(AirflowUnreachable):
            await client.dag("release")
        settings.append(AirflowSettings(url=fake.url, token=fake.issue_token()))
        assert (await client.dag("release")).dag_id == "release"
