import unittest

from temperature import to_celsius, to_fahrenheit


class TemperatureTest(unittest.TestCase):
    def test_boiling_in_fahrenheit(self):
        self.assertEqual(to_fahrenheit(100), 212)

    def test_boiling_in_celsius(self):
        self.assertEqual(to_celsius(212), 100)
