import unittest

from poll import tally, winner


class PollTest(unittest.TestCase):
    def test_winner(self):
        self.assertEqual(winner(["tea", "coffee", "tea"]), "tea")

    def test_tally(self):
        self.assertEqual(tally(["tea", "coffee", "tea"]), {"tea": 2, "coffee": 1})
