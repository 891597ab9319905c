import unittest

from lending.money import dollars


class MoneyTest(unittest.TestCase):
    def test_dollars(self):
        self.assertEqual(dollars(1205), "$12.05")
