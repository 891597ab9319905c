import unittest

from press.sitemap import sitemap


class SitemapTest(unittest.TestCase):
    def test_one_page(self):
        self.assertEqual(sitemap("https://example.org/", ["/about/"]), "https://example.org/about/")
