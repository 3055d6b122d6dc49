"""Every test here passes in a plain run, and must fail under --leakhunt."""

import asyncio
import atexit
import itertools
import logging
import time
import unittest
from unittest import mock

import pytest
import shop

holder = pytest.mark.holder
calls = itertools.count()
notify = mock.Mock()


@pytest.fixture(scope="session")
def app():
    return shop.Bus()


@pytest.fixture(scope="module")
def registry():
    return {}


@pytest.fixture
def careless():
    yield
    shop.fixture_made.append(shop.Order())


@pytest.fixture
def anyio_backend():
    return "asyncio"


@holder("shop.blobs[*]")
def test_plain_bytes():
    shop.keep_blob(10_000)


@holder("shop.markers")
def test_one_bare_object():
    shop.markers.append(object())


@holder("shop.rare")
def test_one_call_in_ten():
    if next(calls) % 10 == 0:
        shop.rare.append(object())


@holder("shop.references")
def test_one_reference_to_the_same_object():
    shop.references.append(None)


@holder("shop.journal")
def test_buffer():
    shop.journal.extend(b"a line of the journal\n")


@holder("shop.history")
def test_long_string():
    shop.history += "a line of the history\n"


@holder("shop.sessions[*]")
def test_dict():
    shop.sessions[next(shop.serial)] = shop.Order()


@holder("shop.bus.listeners[*] -> closure of")
def test_closure():
    body = bytes(2000)
    shop.bus.subscribe(lambda: body)


@holder("shop.price")
def test_unbounded_cache():
    shop.price(next(shop.serial))


@holder("shop.audit -> default of argument 'trail'")
def test_mutable_default():
    shop.audit(shop.Order())


@holder("shop.last_order.previous")
def test_chain():
    shop.last_order = shop.Order(shop.last_order)


@holder("shop.errors[*]")
def test_stored_exception():
    try:
        raise ValueError(bytes(500))
    except ValueError as error:
        shop.errors.append(error)


@holder("loggerDict[*]")
def test_new_loggers():
    logging.getLogger(f"request{next(shop.serial)}")


@holder("atexit")
def test_exit_handlers():
    atexit.register(shop.Order().on_paid)


@holder("fixture 'app'.listeners[*]")
def test_session_fixture(app):
    app.subscribe(shop.Order().on_paid)


@holder("fixture 'registry'[*]")
def test_module_fixture(registry):
    registry[next(shop.serial)] = bytes(400)


@holder("shop.fixture_made[*]")
def test_fixture_teardown(careless):
    pass


@holder("shop.sizes[*]")
@pytest.mark.parametrize("size", [50, 3_000_000])
def test_parametrised(size):
    shop.sizes.append(bytes(size))


@holder("")
@pytest.mark.parametrize("size", [1, 16, 32])
def test_lost_block(size):
    shop.libc.malloc(size)


@holder("shop.slow[*]")
def test_slow():
    time.sleep(0.06)
    shop.slow.append(shop.Order())


@holder("shop.watched[*]")
def test_object_that_a_mock_and_the_log_hold_too(caplog):
    order = shop.Order()
    notify(order)
    shop.log.warning("made %s", order)
    shop.watched.append(order)


@holder("shop.tasks[*]")
@pytest.mark.asyncio
async def test_asyncio():
    shop.tasks.append(asyncio.create_task(asyncio.sleep(0, bytes(1000))))
    await shop.tasks[-1]


@holder("shop.awaited[*]")
@pytest.mark.anyio
async def test_anyio():
    await asyncio.sleep(0)
    shop.awaited.append(shop.Order())


class TestClass:
    @holder("shop.methods[*]")
    def test_instance_is_kept(self):
        self.body = bytes(100)
        shop.methods.append(self)


class Case(unittest.TestCase):
    def setUp(self):
        self.order = shop.Order()

    @holder("shop.cased[*]")
    def test_unittest(self):
        shop.cased.append(self.order)
