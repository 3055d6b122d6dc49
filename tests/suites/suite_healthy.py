"""Every test here must be checked, and found clean."""

import asyncio
import collections
import concurrent.futures
import json
import logging
import os
import re
import sqlite3
import subprocess
import threading
import time
import typing
import unittest
import warnings
import weakref
from unittest import mock

import pytest
import shop

send = mock.MagicMock()
alive = weakref.WeakSet()
lazily_loaded = {}
locks = collections.deque(maxlen=5000)
samples = collections.deque(maxlen=1_000_000)


@pytest.fixture(scope="session")
def gateway():
    return mock.Mock()


@pytest.fixture(scope="session")
def pool():
    with concurrent.futures.ThreadPoolExecutor(2) as executor:
        yield executor


@pytest.fixture(scope="session")
def database():
    connection = sqlite3.connect(":memory:")
    yield connection
    connection.close()


@pytest.fixture(scope="package")
def catalogue():
    return [bytes(100) for _ in range(1000)]


@pytest.fixture(scope="module")
def bus(catalogue):
    return shop.Bus()


@pytest.fixture(scope="class")
def customer():
    return shop.Order()


@pytest.fixture
def listener(bus):
    bus.subscribe(shop.Order().on_paid)
    yield bus.listeners[-1]
    bus.listeners.pop()


@pytest.fixture
def basket():
    return []


@pytest.fixture
def anyio_backend():
    return "asyncio"


def test_nothing():
    pass


def test_large_temporary():
    assert len(bytearray(5_000_000)) == 5_000_000


def test_lru_cache_that_is_far_from_full():
    shop.bounded_price(next(shop.serial))


def test_bounded_deque():
    shop.recent.append(shop.Order())


def test_block_that_is_freed():
    shop.libc.free(shop.libc.malloc(16))


def test_bounded_deque_of_objects_that_own_a_small_block():
    locks.append(threading.Lock())


def test_bounded_deque_that_gains_blocks_and_no_objects():
    samples.extend([None] * 20)


def test_cache_that_evicts_by_hand():
    shop.remember(next(shop.serial), limit=300)


def test_statement_cache_and_cursors_of_sqlite(database):
    database.cursor().execute(f"select {next(shop.serial)}")


def test_full_cache_of_classes():
    assert typing.Optional[type("Special", (shop.Order,), {})]  # noqa: UP045


def test_pool_whose_threads_end_with_its_cycle():
    order = shop.Order(concurrent.futures.ThreadPoolExecutor(1))
    order.previous.submit(int).result()
    order.body = order


def test_regular_expression_cache():
    re.compile(f"order-{next(shop.serial)}")


def test_logging():
    shop.log.error("order %s failed", shop.Order(), exc_info=ValueError())


def test_caplog(caplog):
    with caplog.at_level(logging.INFO):
        shop.log.info("made %s", shop.Order())
    assert len(caplog.records) == 1


def test_module_level_mock():
    send.to.customer(shop.Order())


def test_session_mock(gateway):
    gateway.charge(shop.Order(), amount=next(shop.serial))


@mock.patch("shop.keep_blob")
def test_patch(keep_blob):
    shop.keep_blob(5)
    keep_blob.assert_called_once()


def test_first_import():
    import xml.dom.minidom

    xml.dom.minidom.parseString("<order/>")


def test_lazy_initialisation():
    lazily_loaded.setdefault("table", [bytes(100) for _ in range(100)])


def test_warning():
    warnings.warn(f"order {next(shop.serial)} is old", DeprecationWarning, stacklevel=1)


def test_expected_warning():
    with pytest.warns(UserWarning):
        warnings.warn("old", stacklevel=1)


def test_print():
    print("order " * 200)


def test_capsys(capsys):
    print("order")
    assert capsys.readouterr().out == "order\n"


def test_capfd(capfd):
    os.write(1, b"order")
    assert capfd.readouterr().out == "order"


def test_tmp_path(tmp_path):
    (tmp_path / "orders").mkdir()


def test_monkeypatch(monkeypatch):
    monkeypatch.setenv("ORDER", str(next(shop.serial)))
    monkeypatch.setattr(shop, "bus", shop.Bus())


def test_record_property(record_property):
    record_property("order", next(shop.serial))


def test_cycle():
    order = shop.Order()
    order.previous = order


def test_new_class():
    class Special(shop.Order):
        pass

    assert isinstance(Special(), shop.Order)


def test_raises():
    with pytest.raises(json.JSONDecodeError):
        json.loads("{")


def test_weak_set():
    alive.add(shop.Order())


def test_function_fixture_is_new_each_time(basket):
    basket.append(shop.Order())
    assert len(basket) == 1


def test_fixture_that_cleans_up(listener):
    listener()


def test_thread():
    thread = threading.Thread(target=shop.Order)
    thread.start()
    thread.join()


def test_thread_pool(pool):
    pool.submit(shop.Order).result()


def test_subprocess():
    subprocess.run(["true"], check=True)


def test_slow():
    time.sleep(0.06)


@pytest.mark.parametrize("size", [1, 100_000])
def test_parametrised(size):
    assert len(bytes(size)) == size


@pytest.mark.asyncio
async def test_asyncio():
    await asyncio.gather(asyncio.sleep(0), asyncio.sleep(0))


@pytest.mark.anyio
async def test_anyio():
    await asyncio.sleep(0)


class TestClass:
    def test_instance_is_new_each_time(self, customer):
        assert not vars(self)
        self.order = shop.Order(customer)


class Case(unittest.TestCase):
    def setUp(self):
        self.orders = [shop.Order()]
        self.addCleanup(self.orders.clear)

    def test_unittest(self):
        self.assertEqual(len(self.orders), 1)

    def test_subtests(self):
        for number in range(2):
            with self.subTest(number=number):
                self.orders.append(shop.Order())


class AsyncCase(unittest.IsolatedAsyncioTestCase):
    async def test_async_unittest(self):
        await asyncio.sleep(0)
