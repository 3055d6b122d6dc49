"""The tests that ../baseline-1 records, and one that it does not."""

import pytest
import shop


@pytest.fixture(scope="module")
def app():
    return shop.App()


def test_order():
    shop.keep_an_order()


def test_audit():
    shop.audit()


def test_listener(app):
    app.listeners.append(bytes(1500))


def test_not_in_the_baseline():
    shop.keep_a_receipt()
