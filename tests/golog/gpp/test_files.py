import pytest

import fastenv
from fastenv.golog import GologError

TEXT = """// Les pièces
symbol domain room = {hall, café}
room fluent at() {
    initially: () = hall;
}
action enter(room r) {
    precondition: at() != r
    effect: at() = r;
}
"""
SAVED = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "tabs": lambda text: text.replace("    ", "\t").encode(),
    "no-break spaces": lambda text: text.replace(" ", "\xa0").encode(),
    "utf-16": lambda text: text.encode("utf-16"),
    "windows-1252": lambda text: text.encode("cp1252"),
}


@pytest.mark.parametrize("saved", SAVED)
def test_files_read_the_same_however_they_are_saved(tmp_path, saved):
    path = tmp_path / "rooms.gpp"
    path.write_bytes(SAVED[saved](TEXT))
    model = fastenv.golog.load(path)
    assert (model.name, model.action_names) == ("rooms", ("enter(hall)", "enter(café)"))
    assert model.source == fastenv.golog.loads(TEXT).source
    path.write_bytes(SAVED[saved](TEXT.replace("!= r", "!= s")))
    with pytest.raises(GologError, match=r"rooms\.gpp:7:\d+: unknown symbol `s`"):
        fastenv.golog.load(path)


def written(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
    return folder / next(iter(files))


def test_includes_are_relative_to_their_file_and_count_once(tmp_path):
    files = {
        "top.gpp": '#include "parts/more.gpp"\n#include "parts/../parts/rooms.gpp"',
        "parts/more.gpp": '#include "rooms.gpp"\naction wait() { }',
        "parts/rooms.gpp": TEXT,
    }
    assert fastenv.golog.load(written(tmp_path, files)).action_names == ("enter(hall)", "enter(café)", "wait()")


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a": '#include "a"'}, "a:1:1: a cycle of 1 include: a -> a"),
        (
            {"a": '#include "b"', "b": '#include "c"', "c": '\n#include "b"'},
            "c:2:1: a cycle of 2 includes: b -> c -> b",
        ),
        ({"a": '#include "absent"'}, "a:1:1: cannot read .*absent"),
        ({"a": '#include "."'}, "it is not a file"),
        ({"a": '#include "\0"'}, "a:1:1: cannot read"),
        ({"a": '#include "b"', "b": "\n\naction 1"}, "b:3:8: unexpected '1'"),
        ({f"f{n}": f'#include "f{n + 1}"' for n in range(40)}, "33 levels of includes"),
    ],
)
def test_bad_includes(tmp_path, files, message):
    with pytest.raises(GologError, match=message):
        fastenv.golog.load(written(tmp_path, files))


def test_a_file_that_is_not_text(tmp_path):
    (tmp_path / "a.gpp").write_bytes(b"\x81\x8d\xd8")
    with pytest.raises(GologError, match="is not text"):
        fastenv.golog.load(tmp_path / "a.gpp")
