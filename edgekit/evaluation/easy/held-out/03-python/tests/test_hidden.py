import unittest

from temperature import to_celsius, to_fahrenheit


class Hidden(unittest.TestCase):
    def test_case_1(self):
        self.assertEqual(to_fahrenheit(100), 212)

    def test_case_2(self):
        self.assertEqual(to_celsius(212), 100)

    def test_case_3(self):
        self.assertEqual(to_celsius(32), 0)

    def test_case_4(self):
        self.assertEqual(to_celsius(-40), -40)

    def test_case_5(self):
        self.assertEqual(to_celsius(100), 37.8)

    def test_case_6(self):
        self.assertEqual(to_celsius(100, 2), 37.78)
