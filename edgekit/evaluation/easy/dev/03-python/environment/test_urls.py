import unittest

from urls import with_scheme


class UrlsTest(unittest.TestCase):
    def test_scheme_is_kept(self):
        self.assertEqual(with_scheme("http://example.org"), "http://example.org")

    def test_scheme_is_added(self):
        self.assertEqual(with_scheme("example.org"), "https://example.org")
