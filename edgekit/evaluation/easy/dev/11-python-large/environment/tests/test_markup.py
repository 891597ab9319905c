import unittest

from press.markup import element


class MarkupTest(unittest.TestCase):
    def test_angle_brackets(self):
        self.assertEqual(element("p", "1 < 2"), "<p>1 &lt; 2</p>")
