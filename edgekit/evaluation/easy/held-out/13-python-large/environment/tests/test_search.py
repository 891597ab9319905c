import unittest

from lending.search import matching


class SearchTest(unittest.TestCase):
    def test_ignores_case(self):
        self.assertEqual(matching(["Moby Dick", "Emma"], "moby"), ["Moby Dick"])
