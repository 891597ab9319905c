import unittest

from seating import seat_labels


class Hidden(unittest.TestCase):
    def test_case_1(self):
        self.assertEqual(seat_labels("A", 0), [])

    def test_case_2(self):
        self.assertEqual(seat_labels("B", 3), ["B1", "B2", "B3"])

    def test_case_3(self):
        self.assertEqual(seat_labels("C", 1), ["C1"])

    def test_case_4(self):
        self.assertEqual(seat_labels("D", 12)[-2:], ["D11", "D12"])

    def test_case_5(self):
        self.assertEqual(len(seat_labels("E", 30)), 30)
