import unittest

from lending.dates import days_between


class DatesTest(unittest.TestCase):
    def test_days_between(self):
        self.assertEqual(days_between("2024-03-01", "2024-03-04"), 3)
