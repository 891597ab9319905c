import unittest

from press.text import first_line


class TextTest(unittest.TestCase):
    def test_first_line(self):
        self.assertEqual(first_line("\nHello\nworld"), "Hello")
