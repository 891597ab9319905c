import unittest

from avatar import initials


class AvatarTest(unittest.TestCase):
    def test_capitalised_name(self):
        self.assertEqual(initials("Grace Hopper"), "GH")

    def test_lower_case_name(self):
        self.assertEqual(initials("ada lovelace"), "AL")
