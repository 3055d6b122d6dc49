"""The leaks that ../baseline-1 records. Their holders' names and sizes must stay as they are."""

import ctypes

libc = ctypes.CDLL(None)
orders = []
receipts = []


class Catalogue:
    pages = {}  # noqa: RUF012


class Parcel:
    def __init__(self):
        self.contents = bytes(700)


class App:
    def __init__(self):
        self.listeners = []


def _make_auditor():
    trail = []
    return lambda: trail.append(bytes(3000))


audit = _make_auditor()


def keep_an_order():
    orders.append(bytes(2000))


def cache_a_page():
    Catalogue.pages[len(Catalogue.pages)] = bytes(5000)


def lose_a_block():
    libc.malloc(4000)


def lose_a_reference():
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(Parcel()))


def keep_a_receipt():
    """The baseline does not have this one."""
    receipts.append(bytes(1000))
