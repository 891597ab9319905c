import unittest

from lending.members import card_number


class MembersTest(unittest.TestCase):
    def test_card_number(self):
        self.assertEqual(card_number("nw", 42), "NW-00042")
