import unittest

from press.links import permalink


class LinksTest(unittest.TestCase):
    def test_permalink(self):
        self.assertEqual(permalink("2024-06-01", "Hello, World!"), "/2024/hello-world/")
