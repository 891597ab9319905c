import unittest

from seating import seat_labels


class SeatingTest(unittest.TestCase):
    def test_empty_row(self):
        self.assertEqual(seat_labels("A", 0), [])

    def test_three_seats(self):
        self.assertEqual(seat_labels("B", 3), ["B1", "B2", "B3"])
