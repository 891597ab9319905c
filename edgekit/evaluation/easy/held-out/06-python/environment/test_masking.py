import unittest

from masking import mask_card


class MaskingTest(unittest.TestCase):
    def test_short_number(self):
        self.assertEqual(mask_card("123"), "123")

    def test_long_number(self):
        self.assertEqual(mask_card("1234 5678 9012"), "********9012")
