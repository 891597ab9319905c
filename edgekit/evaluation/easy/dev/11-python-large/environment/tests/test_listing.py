import unittest

from press.listing import front_page

OLD, NEW = {"title": "Old", "date": "2023-01-05"}, {"title": "New", "date": "2024-06-01"}


class ListingTest(unittest.TestCase):
    def test_no_posts(self):
        self.assertEqual(front_page([]), [])

    def test_order(self):
        self.assertEqual(front_page([OLD, NEW]), ["New", "Old"])
