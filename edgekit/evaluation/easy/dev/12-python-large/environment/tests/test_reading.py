import unittest

from press.reading import reading_label


class ReadingTest(unittest.TestCase):
    def test_empty_post(self):
        self.assertEqual(reading_label(""), "1 min read")

    def test_four_hundred_words(self):
        self.assertEqual(reading_label("word " * 400), "2 min read")
