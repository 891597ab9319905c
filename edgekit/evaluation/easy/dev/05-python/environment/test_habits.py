import unittest

from habits import longest_streak


class HabitsTest(unittest.TestCase):
    def test_no_day_missed(self):
        self.assertEqual(longest_streak([True, True, True]), 3)

    def test_one_day_missed(self):
        self.assertEqual(longest_streak([True, True, False, True]), 2)
