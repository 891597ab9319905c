import unittest

from poll import tally, winner


class Hidden(unittest.TestCase):
    def test_case_1(self):
        self.assertEqual(winner(["tea", "coffee", "tea"]), "tea")

    def test_case_2(self):
        self.assertEqual(tally(["tea", "coffee", "tea"]), {"tea": 2, "coffee": 1})

    def test_case_3(self):
        self.assertEqual(tally([]), {})

    def test_case_4(self):
        self.assertEqual(tally(["a"]), {"a": 1})

    def test_case_5(self):
        self.assertEqual(tally(["b"] * 5 + ["c"]), {"b": 5, "c": 1})
