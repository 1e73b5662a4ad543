"""Answer the editor's messages. Work that a newer edit outdates is dropped."""

from __future__ import annotations

import asyncio
import gc
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any, TypeVar

from lsprotocol import types
from pygls.exceptions import JsonRpcException
from pygls.lsp.server import LanguageServer

from graphsafe.engine.workspace import Progress, tuned_interpreter
from graphsafe.server.actions import FIX_ALL, Spot
from graphsafe.server.buffers import open_buffers
from graphsafe.server.session import Diagnostics, Session
from graphsafe.version import __version__

Answer = TypeVar("Answer")
_STACK_BYTES = 256 << 20  # a thread's own is too small for the depth that the analysis allows
_WATCHED = "**/*.{py,ipynb,toml,txt,cfg,lock,yml,yaml,gitignore}"
_EDITS = (types.TEXT_DOCUMENT_DID_CHANGE, types.NOTEBOOK_DOCUMENT_DID_CHANGE)
_DISK_EVENTS = (
    types.TEXT_DOCUMENT_DID_OPEN, types.TEXT_DOCUMENT_DID_SAVE, types.TEXT_DOCUMENT_DID_CLOSE,
    types.NOTEBOOK_DOCUMENT_DID_OPEN, types.NOTEBOOK_DOCUMENT_DID_SAVE,
    types.NOTEBOOK_DOCUMENT_DID_CLOSE, types.WORKSPACE_DID_CHANGE_WATCHED_FILES,
    types.WORKSPACE_DID_CHANGE_CONFIGURATION,
)  # fmt: skip


class Outdated(BaseException):
    """No Exception, which the analysis would take for the failure of one function."""


class Server(LanguageServer):
    def __init__(self) -> None:
        cells = [types.NotebookCellLanguage("python")]
        notebooks = [types.NotebookDocumentFilterWithCells(cells=cells)]
        super().__init__(
            "graphsafe",
            __version__,
            text_document_sync_kind=types.TextDocumentSyncKind.Full,
            notebook_document_sync=types.NotebookDocumentSyncOptions(notebooks, save=True),
        )
        self._worker = ThreadPoolExecutor(1)
        self._state = self._disk_state = 0
        self._refreshing: asyncio.Future[None] | None = None
        self._published: Diagnostics = {}
        self._told: set[str] = set()

    @cached_property
    def _session(self) -> Session:
        return Session(self.workspace.position_codec)

    def changed(self, on_disk: bool) -> None:
        self.drop_work()
        self._disk_state += on_disk
        self._refreshing = asyncio.ensure_future(self._refresh())

    def drop_work(self) -> None:
        self._state += 1
        if self._refreshing:
            self._refreshing.cancel()

    async def _work(self, job: Callable[[Session, Progress], Answer]) -> Answer:
        state, disk_state = self._state, self._disk_state
        session, buffers = self._session, open_buffers(self.workspace)

        def go_on(done: int = 0, total: int = 0) -> None:
            if state != self._state:
                raise Outdated

        def run() -> Answer:
            go_on()
            session.update(buffers, disk_state)
            return job(session, go_on)

        try:
            return await asyncio.wrap_future(self._worker.submit(run))
        finally:
            self._worker.submit(gc.collect, 0)  # a part's frames refer to each other

    async def _refresh(self) -> None:
        """Say at once what the edit reaches. After a pause as long as it takes, analyse it all."""
        try:
            if pause := await self._publish():
                await asyncio.sleep(pause)
                await self._work(Session.settle)
                await self._publish()
        except Outdated:
            return
        except Exception as error:  # the next edit may go better
            self._tell({f"internal error: {type(error).__name__}: {error}"})

    async def _publish(self) -> float:
        def job(session: Session, go_on: Progress) -> tuple[Diagnostics, set[str], set[str], float]:
            found = session.diagnostics(go_on)
            return found, set(session.half_typed()), session.problems, session.seconds_to_settle()

        found, half_typed, problems, pause = await self._work(job)
        versions = {d.uri: d.version for d in self.workspace.text_documents.values()}
        for uri in sorted({*found, *self._published, *versions} - half_typed):
            diagnostics = found.get(uri, [])
            if uri in versions or diagnostics != self._published.get(uri, []):
                params = types.PublishDiagnosticsParams(uri, diagnostics, versions.get(uri))
                self.text_document_publish_diagnostics(params)
            self._published[uri] = diagnostics
        self._tell(problems)
        return pause

    def _tell(self, problems: set[str]) -> None:
        for problem in sorted(problems - self._told):
            message = types.ShowMessageParams(types.MessageType.Error, f"graphsafe: {problem}")
            self.window_show_message(message)
        self._told = problems

    async def at(self, uri: str, job: Callable[[Spot, Progress], Answer]) -> Answer | None:
        def run(session: Session, go_on: Progress) -> Answer | None:
            spot = session.spot(uri, go_on)
            return job(spot, go_on) if spot else None

        try:
            return await self._work(run)
        except Outdated:
            code = types.LSPErrorCodes.ContentModified
            raise JsonRpcException("the text has changed", code.value) from None

    def may_have_findings(self, uri: str) -> bool:
        """Editors ask for actions at each move of the cursor."""
        return bool(self._published.get(uri))


def watch_files(server: Server, params: types.InitializedParams) -> None:
    workspace = server.client_capabilities.workspace
    watching = workspace and workspace.did_change_watched_files
    if watching and watching.dynamic_registration:
        options = types.DidChangeWatchedFilesRegistrationOptions(
            [types.FileSystemWatcher(_WATCHED)]
        )
        wanted = types.Registration("files", types.WORKSPACE_DID_CHANGE_WATCHED_FILES, options)
        server.client_register_capability(types.RegistrationParams([wanted]))


async def code_actions(server: Server, params: types.CodeActionParams) -> list[types.CodeAction]:
    uri, only = params.text_document.uri, params.context.only
    lines = range(params.range.start.line, params.range.end.line + 1)
    text = server.client_capabilities.text_document
    can_resolve = bool(text and text.code_action and text.code_action.resolve_support)

    def is_wanted(kind: str) -> bool:
        return not only or any(f"{kind}.".startswith(f"{getattr(k, 'value', k)}.") for k in only)

    def actions(spot: Spot, go_on: Progress) -> list[types.CodeAction]:
        found = list(spot.quick_fixes(lines)) if is_wanted("quickfix") else []
        if is_wanted(FIX_ALL) and spot.has_safe_fixes:
            edit = None if can_resolve and not only else spot.all_fixed(go_on)
            title = "graphsafe: apply all safe fixes"
            found.append(types.CodeAction(title, FIX_ALL, edit=edit, data=uri))
        return found

    is_asked = server.may_have_findings(uri) and (is_wanted("quickfix") or is_wanted(FIX_ALL))
    return (await server.at(uri, actions) if is_asked else None) or []


async def resolve_action(server: Server, action: types.CodeAction) -> types.CodeAction:
    if action.edit is None and isinstance(action.data, str):
        action.edit = await server.at(action.data, Spot.all_fixed)
    return action


async def hover(server: Server, params: types.HoverParams) -> types.Hover | None:
    line = params.position.line + 1
    return await server.at(params.text_document.uri, lambda spot, _: spot.hover(line))


def serve() -> None:
    threading.stack_size(_STACK_BYTES)
    server = Server()

    def on(method: str, handler: Callable[[], Any]) -> None:
        server.feature(method)(lambda params: handler())

    for method in _EDITS:
        on(method, lambda: server.changed(on_disk=False))
    for method in _DISK_EVENTS:
        on(method, lambda: server.changed(on_disk=True))
    on(types.SHUTDOWN, server.drop_work)
    kinds = [types.CodeActionKind.QuickFix, FIX_ALL]
    options = types.CodeActionOptions(kinds, resolve_provider=True)
    server.feature(types.INITIALIZED)(watch_files)
    server.feature(types.TEXT_DOCUMENT_CODE_ACTION, options)(code_actions)
    server.feature(types.CODE_ACTION_RESOLVE)(resolve_action)
    server.feature(types.TEXT_DOCUMENT_HOVER)(hover)
    with tuned_interpreter():
        try:
            server.start_io()
        finally:
            server.drop_work()
