import unittest

from avatar import initials


class Hidden(unittest.TestCase):
    def test_case_1(self):
        self.assertEqual(initials("Grace Hopper"), "GH")

    def test_case_2(self):
        self.assertEqual(initials("ada lovelace"), "AL")

    def test_case_3(self):
        self.assertEqual(initials(""), "")

    def test_case_4(self):
        self.assertEqual(initials("  mary  Ann evans "), "MAE")

    def test_case_5(self):
        self.assertEqual(initials("plato"), "P")
