import unittest

from lending.fines import fine_for


class FinesTest(unittest.TestCase):
    def test_on_time(self):
        self.assertEqual(fine_for(0), 0)
