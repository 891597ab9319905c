import unittest

from volume import change_volume, clamp


class Hidden(unittest.TestCase):
    def test_case_1(self):
        self.assertEqual(change_volume(5, -10), 0)

    def test_case_2(self):
        self.assertEqual(clamp(5, 0, 10), 5)

    def test_case_3(self):
        self.assertEqual(clamp(15, 0, 10), 10)

    def test_case_4(self):
        self.assertEqual(clamp(10, 0, 10), 10)

    def test_case_5(self):
        self.assertEqual(clamp(-3, -5, -1), -3)

    def test_case_6(self):
        self.assertEqual(change_volume(95, 10), 100)

    def test_case_7(self):
        self.assertEqual(change_volume(40, 10), 50)
