import unittest

from press.front_matter import read_header


class FrontMatterTest(unittest.TestCase):
    def test_header(self):
        self.assertEqual(read_header("title: Hi\n\nBody"), {"title": "Hi"})
