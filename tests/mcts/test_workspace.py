import numpy as np

from fastenv.mcts import workspace

SHAPE, FLOAT32 = (1000, 333), np.dtype(np.float32)


def test_memory_is_used_again_only_once_its_last_view_is_gone():
    view = workspace.empty(SHAPE, FLOAT32).reshape(-1).view(np.int32)[:5]
    address = view.ctypes.data
    others = [workspace.empty(SHAPE, FLOAT32) for _ in range(6)]
    assert not any(np.shares_memory(view, other) for other in others)
    del view
    assert workspace.empty(SHAPE, FLOAT32).ctypes.data == address


def test_no_more_than_64_mb_are_kept():
    arrays = [workspace.empty((2**22,), FLOAT32) for _ in range(9)]
    assert not any(array.ctypes.data % 64 for array in arrays)
    del arrays
    assert sum(map(len, workspace._spare)) == 2**26


def test_objects_get_an_array_of_their_own():
    assert workspace.empty(SHAPE, np.dtype(object))[0, 0] is None
