import unittest

from lending.dates import add_days, days_between
from lending.fines import fine_for
from lending.holds import WaitingList
from lending.loans import days_late, due_date
from lending.members import card_number
from lending.money import dollars
from lending.notices import return_notice
from lending.search import matching
from lending.shelves import shelf_key


class Hidden(unittest.TestCase):
    def test_case_1(self):
        self.assertEqual(days_between("2024-03-01", "2024-03-04"), 3)

    def test_case_2(self):
        self.assertEqual(add_days("2023-12-30", 3), "2024-01-02")

    def test_case_3(self):
        self.assertEqual(due_date("2024-03-01"), "2024-03-15")

    def test_case_4(self):
        self.assertEqual(days_late("2024-03-15", "2024-03-10"), 0)

    def test_case_5(self):
        self.assertEqual(due_date("2024-02-20"), "2024-03-05")

    def test_case_6(self):
        self.assertEqual(fine_for(0), 0)

    def test_case_7(self):
        self.assertEqual(fine_for(1), 25)

    def test_case_8(self):
        self.assertEqual(fine_for(39), 975)

    def test_case_9(self):
        self.assertEqual(fine_for(100), 1000)

    def test_case_10(self):
        self.assertEqual(dollars(1205), "$12.05")

    def test_case_11(self):
        self.assertEqual(return_notice("Emma", "2024-03-15", "2024-03-15"), "Emma: thank you")

    def test_case_12(self):
        self.assertEqual(return_notice("Emma", "2024-03-15", "2024-03-17"), "Emma: please pay $0.50")

    def test_case_13(self):
        queue = WaitingList(["ann"])
        queue.join("ann")
        self.assertEqual(queue.readers, ["ann"])

    def test_case_14(self):
        queue = WaitingList(["ann", "bo", "cy"])
        queue.cancel("bo")
        self.assertEqual(queue.readers, ["ann", "cy"])

    def test_case_15(self):
        queue = WaitingList(["ann"])
        queue.cancel("zed")
        self.assertEqual(queue.readers, ["ann"])

    def test_case_16(self):
        queue = WaitingList(["ann"])
        queue.cancel("ann")
        self.assertEqual(queue.readers, [])

    def test_case_17(self):
        self.assertEqual(matching(["Moby Dick", "Emma"], "moby"), ["Moby Dick"])

    def test_case_18(self):
        self.assertEqual(shelf_key("The Hobbit"), "hobbit")

    def test_case_19(self):
        self.assertEqual(card_number("nw", 42), "NW-00042")
