import unittest

from lending.notices import return_notice


class NoticesTest(unittest.TestCase):
    def test_in_time(self):
        self.assertEqual(return_notice("Emma", "2024-03-15", "2024-03-15"), "Emma: thank you")

    def test_two_days_late(self):
        self.assertEqual(return_notice("Emma", "2024-03-15", "2024-03-17"), "Emma: please pay $0.50")
