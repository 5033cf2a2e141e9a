"""Keeps the files that people attach in dialogs, and serves them to the app and to the demo's page."""

from dataclasses import dataclass, field
from urllib.parse import quote

from aiohttp import web

from sectionbot.bot.slack.app_manifest import EVIDENCE_SCOPE
from sectionbot.demo.slack.errors import CannotDo
from sectionbot.demo.slack.surfaces import Json
from sectionbot.demo.slack.web_api import BOT_TOKEN
from sectionbot.demo.slack.workspace import Account, Workspace

LARGEST_UPLOAD = 10_000_000
SIGN_IN_PAGE = "<!doctype html><title>Sign in to Slack</title>"


@dataclass(frozen=True)
class File:
    name: str
    content: bytes = field(repr=False)
    described_as: Json = field(default_factory=dict)
    """A test puts keys of Slack's file object here, to replace those that the stand-in would send."""


class Files:
    def __init__(self, workspace: Workspace, scopes: set[str]) -> None:
        self._workspace = workspace
        self._scopes = scopes
        self._files: dict[str, File] = {}

    @property
    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/files-pri/{id}/download/{name:.*}", self._download),
            web.get("/files/{user}/{id}/{name:.*}", self._permalink),
            web.get("/sign-in", self._sign_in),
        ]

    def upload(self, account: Account, file: File) -> Json:
        """Returns the file object that a submitted dialog has for it."""
        if len(file.content) > LARGEST_UPLOAD:
            raise CannotDo(f"{file.name} is larger than the {LARGEST_UPLOAD // 1_000_000} MB that a dialog takes.")
        file_id, name, url = self._workspace.new_id("F"), quote(file.name, safe=""), self._workspace.url
        self._files[file_id] = file
        return {
            "id": file_id,
            "name": file.name,
            "title": file.name,
            "user": account.id,
            "size": len(file.content),
            "permalink": f"{url}/files/{account.id}/{file_id}/{name}",
            "url_private_download": f"{url}/files-pri/{file_id}/download/{name}",
            **file.described_as,
        }

    async def _download(self, request: web.Request) -> web.Response:
        if request.headers.get("Authorization") != f"Bearer {BOT_TOKEN}" or EVIDENCE_SCOPE not in self._scopes:
            raise web.HTTPFound("/sign-in")
        return await self._permalink(request)

    async def _permalink(self, request: web.Request) -> web.Response:
        if (file := self._files.get(request.match_info["id"])) is None:
            raise web.HTTPNotFound
        # The browser saves the file, because a page among the uploads must not run as the demo's own.
        saved = {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(file.name, safe='')}"}
        return web.Response(body=file.content, content_type="application/octet-stream", headers=saved)

    async def _sign_in(self, request: web.Request) -> web.Response:
        return web.Response(text=SIGN_IN_PAGE, content_type="text/html")
