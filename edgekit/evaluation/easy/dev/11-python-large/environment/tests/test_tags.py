import unittest

from press.tags import parse_tags


class TagsTest(unittest.TestCase):
    def test_tags(self):
        self.assertEqual(parse_tags("Travel, food, travel,"), ["food", "travel"])
