import unittest

from lending.shelves import shelf_key


class ShelvesTest(unittest.TestCase):
    def test_article_is_dropped(self):
        self.assertEqual(shelf_key("The Hobbit"), "hobbit")
