import unittest

from habits import longest_streak


class Hidden(unittest.TestCase):
    def test_case_1(self):
        self.assertEqual(longest_streak([True, True, True]), 3)

    def test_case_2(self):
        self.assertEqual(longest_streak([True, True, False, True]), 2)

    def test_case_3(self):
        self.assertEqual(longest_streak([]), 0)

    def test_case_4(self):
        self.assertEqual(longest_streak([False, False]), 0)

    def test_case_5(self):
        self.assertEqual(longest_streak([True, False, True, True, True, False, True]), 3)
