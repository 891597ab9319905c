import unittest

from lending.loans import days_late, due_date


class LoansTest(unittest.TestCase):
    def test_due_date(self):
        self.assertEqual(due_date("2024-03-01"), "2024-03-15")

    def test_early_return(self):
        self.assertEqual(days_late("2024-03-15", "2024-03-10"), 0)
