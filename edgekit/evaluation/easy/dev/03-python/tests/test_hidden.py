import unittest

from urls import with_scheme


class Hidden(unittest.TestCase):
    def test_case_1(self):
        self.assertEqual(with_scheme("http://example.org"), "http://example.org")

    def test_case_2(self):
        self.assertEqual(with_scheme("example.org"), "https://example.org")

    def test_case_3(self):
        self.assertEqual(with_scheme(" example.com/a "), "https://example.com/a")

    def test_case_4(self):
        self.assertEqual(with_scheme(" ftp://example.net"), "ftp://example.net")
