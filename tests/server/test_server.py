"""The language server, through a real client."""

import asyncio
import re

import pytest
import pytest_lsp
from lsprotocol import types
from pytest_lsp import ClientServerConfig, LanguageClient, client_capabilities

from support import COMMAND, FAULTY, fixed

HELPER = "WANTED = {1, 3}\n\n\ndef is_wanted(label):\n    return label in WANTED\n"
CALLER = """\
import tensorflow as tf

from helper import is_wanted

labels = tf.data.Dataset.range(5)
"""
TRACING_CALLER = CALLER + "kept = labels.filter(is_wanted)\n"
RANDOM = """\
import random

import tensorflow as tf


def jitter(x):
    return x + random.random()


data = tf.data.Dataset.from_tensor_slices([1.0]).map(jitter)
"""


@pytest_lsp.fixture(config=ClientServerConfig(server_command=[COMMAND, "server"]))
async def client(lsp_client: LanguageClient):
    @lsp_client.feature(types.CLIENT_REGISTER_CAPABILITY)
    def register(params):
        lsp_client.registered = [each.method for each in params.registrations]

    capabilities = client_capabilities("visual-studio-code")
    await lsp_client.initialize_session(types.InitializeParams(capabilities=capabilities))
    yield
    await lsp_client.shutdown_session()


class Editor:
    def __init__(self, client, folder):
        self.client, self.folder, self.texts, self.version = client, folder, {}, 0
        (folder / "pyproject.toml").write_text("")

    def uri(self, name):
        return name if ":" in name else (self.folder / name).as_uri()

    def save(self, name, text):
        (self.folder / name).write_text(text)

    def open(self, name, text, saved=""):
        self.save(name, saved)
        self.texts[self.uri(name)] = text
        item = types.TextDocumentItem(self.uri(name), "python", 0, text)
        self.client.text_document_did_open(types.DidOpenTextDocumentParams(item))

    def type(self, name, text):
        self.version += 1
        self.texts[self.uri(name)] = text
        document = types.VersionedTextDocumentIdentifier(self.version, self.uri(name))
        changes = [types.TextDocumentContentChangeWholeDocument(text)]
        self.client.text_document_did_change(types.DidChangeTextDocumentParams(document, changes))

    async def shows(self, name, *rules):
        def shown():
            found = self.client.diagnostics.get(self.uri(name))
            return None if found is None else tuple(each.code for each in found)

        for _ in range(1500):
            if shown() == rules:
                return self.client.diagnostics[self.uri(name)]
            await asyncio.sleep(0.02)
        raise AssertionError(f"{name} shows {shown()}, with {self.client.messages}")

    async def actions(self, name, line, only=None):
        place = types.Range(types.Position(line, 0), types.Position(line, 0))
        document = types.TextDocumentIdentifier(self.uri(name))
        params = types.CodeActionParams(document, place, types.CodeActionContext([], only))
        return {a.title: a for a in await self.client.text_document_code_action_async(params)}

    async def hover(self, name, line):
        params = types.HoverParams(
            types.TextDocumentIdentifier(self.uri(name)), types.Position(line, 4)
        )
        answer = await self.client.text_document_hover_async(params)
        return answer and answer.contents.value

    def after(self, action):
        """The text of each document that the action changes."""
        texts = {}
        for change in action.edit.document_changes:
            uri = change.text_document.uri
            text = self.texts.get(uri) or (self.folder / uri.rpartition("/")[2]).read_text()
            starts = [0, *(found.end() for found in re.finditer("\n", text))]
            for edit in reversed(change.edits):
                start, end = (
                    starts[p.line] + p.character for p in (edit.range.start, edit.range.end)
                )
                text = text[:start] + edit.new_text + text[end:]
            texts[uri.rpartition("/")[2]] = text
        return texts


@pytest.fixture
def editor(client, tmp_path):
    return Editor(client, tmp_path)


async def test_an_unsaved_buffer_is_checked_and_never_run(editor):
    editor.open("program.py", FAULTY + f"open({str(editor.folder / 'ran')!r}, 'w')\n")
    (found,) = await editor.shows("program.py", "tensor-lookup")
    assert found.range == types.Range(types.Position(6, 11), types.Position(6, 26))
    chain = [(step.message, step.location.range.start.line) for step in found.related_information]
    assert chain == [
        ("traced by Dataset.filter", 14),
        ("through keep", 9),
        ("through is_wanted", 5),
    ]
    editor.type("program.py", FAULTY.replace("label in WANTED", "label > 1"))
    await editor.shows("program.py")
    assert sorted(path.name for path in editor.folder.iterdir()) == ["program.py", "pyproject.toml"]
    assert editor.client.registered == [types.WORKSPACE_DID_CHANGE_WATCHED_FILES]


async def test_columns_count_utf_16_units(editor):
    editor.open("program.py", FAULTY.replace("return label in", 'é = "😀😀"; return label in'))
    (found,) = await editor.shows("program.py", "tensor-lookup")
    assert (found.range.start.character, found.range.end.character) == (23, 38)


@pytest.mark.parametrize("is_large", [False, True])
async def test_a_helper_follows_the_edits_of_its_caller(editor, is_large):
    for number in range(40 * is_large):
        body = "".join(f"def f{n}(x):\n    return tf.abs(x) + {n}\n\n\n" for n in range(200))
        editor.save(f"other{number}.py", f"import tensorflow as tf\n\n\n{body}")
    editor.save("helper.py", HELPER)
    editor.open("caller.py", CALLER)
    await editor.shows("caller.py")
    editor.type("caller.py", TRACING_CALLER)
    (found,) = await editor.shows("helper.py", "tensor-lookup")
    assert found.related_information[0].location.uri == editor.uri("caller.py")
    editor.type("caller.py", CALLER)
    await editor.shows("helper.py")


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
async def test_the_quick_fix_and_fix_all_write_what_fix_writes(editor, ending):
    text = FAULTY.replace("\n", ending)
    editor.open("program.py", text)
    await editor.shows("program.py", "tensor-lookup")
    actions, wanted = await editor.actions("program.py", 6), fixed({"program.py": text})
    assert wanted["program.py"] != text
    assert actions["graphsafe: fix tensor-lookup"].is_preferred
    assert editor.after(actions["graphsafe: fix tensor-lookup"]) == wanted
    fix_all = actions["graphsafe: apply all safe fixes"]
    assert editor.after(await editor.client.code_action_resolve_async(fix_all)) == wanted
    (on_save,) = (await editor.actions("program.py", 0, ["source.fixAll"])).values()
    assert editor.after(on_save) == wanted
    assert await editor.actions("program.py", 0, ["quickfix"]) == {}


async def test_an_unsafe_fix_is_marked_and_left_out_of_fix_all(editor):
    editor.open("program.py", RANDOM + "random.seed(1)\n")
    await editor.shows("program.py", "frozen-random")
    fix, ignore = (await editor.actions("program.py", 6)).values()
    assert fix.title.startswith("graphsafe: fix frozen-random (unsafe: ") and not fix.is_preferred
    text = editor.after(ignore)["program.py"]
    assert "    # graphsafe: ignore[frozen-random]\n    return x + random" in text
    editor.type("program.py", text)
    await editor.shows("program.py")


async def test_a_fix_changes_each_file_that_it_needs(editor):
    files = {
        "helper.py": "import numpy as np\n\n\ndef scale(x):\n    return np.exp(x)\n",
        "caller.py": "import tensorflow as tf\n\nfrom helper import scale\n\n\n@tf.function\n"
        "def step(x):\n    return scale(x.numpy()) + 1\n\n\nstep(tf.ones([2]))\n",
    }
    editor.save("helper.py", files["helper.py"])
    editor.open("caller.py", files["caller.py"])
    await editor.shows("caller.py", "numpy-on-tensor")
    fix = next(iter((await editor.actions("caller.py", 7)).values()))
    assert editor.after(fix) == fixed(files, unsafe=True)


async def test_hover_says_how_a_line_is_traced(editor):
    editor.open("program.py", FAULTY)
    said = await editor.hover("program.py", 6)
    assert said.startswith("Traced with AutoGraph: Dataset.filter") and "keep" in said
    assert "label: symbolic tensor, dtype int64" in said
    assert (await editor.hover("program.py", 14)).startswith("Not traced")
    assert await editor.hover("program.py", 1) is None


async def test_a_half_typed_line_changes_nothing(editor):
    editor.save("helper.py", HELPER)
    editor.open("caller.py", TRACING_CALLER)
    await editor.shows("helper.py", "tensor-lookup")
    editor.client.diagnostics.pop(editor.uri("caller.py"), None)
    editor.open("other.py", "")
    await editor.shows("other.py")
    editor.client.diagnostics.pop(editor.uri("caller.py"), None)
    editor.client.diagnostics.pop(editor.uri("other.py"))
    editor.type("caller.py", TRACING_CALLER + "for x in (")
    await editor.shows("other.py")
    assert await editor.hover("caller.py", 4) is None
    assert editor.uri("caller.py") not in editor.client.diagnostics
    await editor.shows("helper.py", "tensor-lookup")
    assert not editor.client.messages


async def test_only_the_newest_text_is_answered(editor):
    editor.open("program.py", "")
    await editor.shows("program.py")
    slow = "".join(f"def f{n}(x):\n    return tf.abs(x) + {n}\n" for n in range(3000))
    editor.type("program.py", FAULTY + slow)
    editor.type("program.py", RANDOM)
    while not (published := await editor.client.wait_for_notification(PUBLISHED)).diagnostics:
        pass
    assert (published.version, published.diagnostics[0].code) == (2, "frozen-random")


PUBLISHED = types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS


async def test_the_settings_are_followed(editor):
    def configure(text):
        editor.save("pyproject.toml", f"[tool.graphsafe]\n{text}\n")
        event = types.FileEvent(editor.uri("pyproject.toml"), types.FileChangeType.Changed)
        editor.client.workspace_did_change_watched_files(types.DidChangeWatchedFilesParams([event]))

    editor.open("program.py", FAULTY)
    await editor.shows("program.py", "tensor-lookup")
    configure("ignore = ['tensor-lookup']")
    await editor.shows("program.py")
    configure("ignor = []")
    await editor.client.wait_for_notification(types.WINDOW_SHOW_MESSAGE)
    assert "did you mean 'ignore'?" in editor.client.messages[0].message
    configure("")
    await editor.shows("program.py", "tensor-lookup")
    configure("exclude = ['program.py']")
    await editor.shows("program.py")


async def test_a_notebook_is_checked_and_fixed_cell_by_cell(editor):
    first, _, rest = FAULTY.partition("def is_wanted")
    texts = ["# Notes", f"%matplotlib inline\n{first.strip()}", f"def is_wanted{rest.strip()}"]
    uris = [f"cell:book.ipynb/{number}" for number in range(3)]
    kinds = [types.NotebookCellKind.Markup, *[types.NotebookCellKind.Code] * 2]
    editor.texts |= dict(zip(uris, texts, strict=True))
    editor.save("book.ipynb", '{"nbformat": 4, "cells": []}')
    cells = list(map(types.NotebookCell, kinds, uris))
    notebook = types.NotebookDocument(editor.uri("book.ipynb"), "jupyter-notebook", 0, cells)
    items = [types.TextDocumentItem(uri, "python", 0, editor.texts[uri]) for uri in uris]
    editor.client.notebook_document_did_open(types.DidOpenNotebookDocumentParams(notebook, items))
    (found,) = await editor.shows(uris[2], "tensor-lookup")
    assert found.range.start == types.Position(1, 11)
    assert (await editor.hover(uris[2], 1)).startswith("Traced")
    after = editor.after((await editor.actions(uris[2], 1))["graphsafe: fix tensor-lookup"])
    assert "in WANTED" not in after["2"] and "0" not in after
    assert after.get("1", texts[1]).startswith("%matplotlib inline\n")


async def test_a_notebook_that_comes_as_one_script(editor):
    editor.open("book.ipynb", FAULTY, saved='{"nbformat": 4, "cells": []}')
    await editor.shows("book.ipynb", "tensor-lookup")
