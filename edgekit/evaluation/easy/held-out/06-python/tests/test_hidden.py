import unittest

from masking import mask_card


class Hidden(unittest.TestCase):
    def test_case_1(self):
        self.assertEqual(mask_card("123"), "123")

    def test_case_2(self):
        self.assertEqual(mask_card("1234 5678 9012"), "********9012")

    def test_case_3(self):
        self.assertEqual(mask_card("12345"), "*2345")

    def test_case_4(self):
        self.assertEqual(mask_card("1234"), "1234")

    def test_case_5(self):
        self.assertEqual(mask_card("0000 1111 2222 3333"), "************3333")
