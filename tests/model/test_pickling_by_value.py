"""Code that another process could not import travels with the object."""

import importlib.util
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import cloudpickle
import pytest

from fastenv.model.pickling import PortableFields, pickled


class Holder:
    def __init__(self, function):
        self.function = function

    def __getstate__(self):
        return PortableFields(self, vars(self))


@pytest.fixture
def loose(tmp_path, monkeypatch):
    (tmp_path / "loose.py").write_text("STEP = 3\ndef advance(place):\n    return place + STEP\n")
    spec = importlib.util.spec_from_file_location("loose", tmp_path / "loose.py")
    monkeypatch.setitem(sys.modules, "loose", module := importlib.util.module_from_spec(spec))
    spec.loader.exec_module(module)
    return module


def test_a_loose_files_code_travels(loose, monkeypatch):
    alone, held = pickled(loose.advance), pickle.dumps(Holder(loose.advance))
    monkeypatch.delitem(sys.modules, "loose")
    assert pickle.loads(alone)(1) == pickle.loads(held).function(1) == 4
    assert not cloudpickle.list_registry_pickle_by_value()


def test_a_module_that_can_be_imported_travels_only_if_it_is_given(loose, monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(tmp_path)
    assert b"STEP" not in pickled(loose.advance) and b"STEP" in pickled(Holder(loose.advance), [loose])
    with pytest.raises(TypeError, match="generator"):
        pickled((place for place in ()), [loose])
    assert not cloudpickle.list_registry_pickle_by_value()


def test_threads_do_not_undo_each_others_choice(loose):
    holders = [Holder(loose.advance) for _ in range(100)]
    with ThreadPoolExecutor(4) as pool:
        assert len({parcel.count(b"STEP") for parcel in pool.map(pickled, [holders] * 8)}) == 1
