"""Gives freed memory back to the system. glibc would keep it, and the process look as large as ever."""

import gc


def give_back() -> None:
    import ctypes

    gc.collect()
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
