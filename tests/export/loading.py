"""An exported library, called from Python as a C program would call it."""

import ctypes

import numpy as np

_POINTER, _WORD = ctypes.c_void_p, ctypes.c_uint64


class Library:
    def __init__(self, export):
        self._library, self._name = ctypes.CDLL(str(export.library)), export.name

    def function(self, name, returns=ctypes.c_int):
        function = self._library[f"{self._name}_{name}"]
        function.restype = returns
        return function

    def text(self, name, *arguments):
        text = self.function(name, ctypes.c_char_p)(*arguments)
        return text and text.decode()

    def call(self, name, *arguments):
        """The status and the failed row."""
        row = ctypes.c_size_t()
        return self.function(name)(*converted(arguments), ctypes.byref(row)), row.value


def converted(arguments):
    return [_POINTER(each.ctypes.data) if isinstance(each, np.ndarray) else _WORD(each or 0) for each in arguments]
