import unittest

from press.layout import page_head


class LayoutTest(unittest.TestCase):
    def test_plain_title(self):
        self.assertEqual(page_head("About", "Blog"), "<head><title>About | Blog</title></head>")

    def test_ampersand(self):
        self.assertEqual(page_head("Q&A", "Blog"), "<head><title>Q&amp;A | Blog</title></head>")
