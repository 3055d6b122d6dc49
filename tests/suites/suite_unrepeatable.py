"""Every test here passes only once, and must be listed as not checked."""

import unittest

import pytest

names, numbers, keys, parts = set(), iter([1]), iter([1]), iter([1])


@pytest.fixture
def last_key():
    return next(keys)


def test_registers_a_name():
    assert "shop" not in names
    names.add("shop")


def test_fixture_runs_out(last_key):
    pass


class Case(unittest.TestCase):
    def test_unittest(self):
        next(numbers)

    def test_subtest(self):
        with self.subTest():
            next(parts)
