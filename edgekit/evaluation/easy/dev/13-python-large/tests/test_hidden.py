import unittest

from press.front_matter import read_header
from press.layout import page_head
from press.links import permalink
from press.listing import front_page
from press.markup import element, escape
from press.reading import reading_label
from press.sitemap import sitemap
from press.tags import parse_tags
from press.text import first_line, word_count

OLD, NEW = {"title": "Old", "date": "2023-01-05"}, {"title": "New", "date": "2024-06-01"}


class Hidden(unittest.TestCase):
    def test_case_1(self):
        self.assertEqual(first_line("\nHello\nworld"), "Hello")

    def test_case_2(self):
        self.assertEqual(word_count("one  two\nthree"), 3)

    def test_case_3(self):
        self.assertEqual(word_count("  "), 0)

    def test_case_4(self):
        self.assertEqual(reading_label(""), "1 min read")

    def test_case_5(self):
        self.assertEqual(reading_label("word " * 400), "2 min read")

    def test_case_6(self):
        self.assertEqual(reading_label("extraordinary " * 601), "4 min read")

    def test_case_7(self):
        self.assertEqual(front_page([]), [])

    def test_case_8(self):
        self.assertEqual(front_page([OLD, NEW]), ["New", "Old"])

    def test_case_9(self):
        self.assertEqual(front_page([NEW, OLD], 1), ["New"])

    def test_case_10(self):
        self.assertEqual(front_page([OLD, NEW, {"title": "Mid", "date": "2023-09-09"}], 2), ["New", "Mid"])

    def test_case_11(self):
        self.assertEqual(element("p", "1 < 2"), "<p>1 &lt; 2</p>")

    def test_case_12(self):
        self.assertEqual(escape("a & b & <c>"), "a &amp; b &amp; &lt;c&gt;")

    def test_case_13(self):
        self.assertEqual(page_head("About", "Blog"), "<head><title>About | Blog</title></head>")

    def test_case_14(self):
        self.assertEqual(page_head("Q&A", "Blog"), "<head><title>Q&amp;A | Blog</title></head>")

    def test_case_15(self):
        self.assertEqual(read_header("title: Hi\n\nBody"), {"title": "Hi"})

    def test_case_16(self):
        self.assertEqual(permalink("2024-06-01", "Hello, World!"), "/2024/hello-world/")

    def test_case_17(self):
        self.assertEqual(parse_tags("Travel, food, travel,"), ["food", "travel"])

    def test_case_18(self):
        self.assertEqual(sitemap("https://example.org/", ["/about/"]), "https://example.org/about/")
