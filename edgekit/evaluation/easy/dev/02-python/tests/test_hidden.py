import unittest

from contacts import find_phone

PEOPLE = [{"name": "Ann", "phone": "101"}, {"name": "Bo", "phone": "102"}, {"name": "Cy", "phone": "103"}]


class Hidden(unittest.TestCase):
    def test_case_1(self):
        self.assertEqual(find_phone(PEOPLE, "Ann"), "101")

    def test_case_2(self):
        self.assertEqual(find_phone(PEOPLE, "Bo"), "102")

    def test_case_3(self):
        self.assertEqual(find_phone(PEOPLE, "Zed"), None)

    def test_case_4(self):
        self.assertEqual(find_phone(PEOPLE, "Cy"), "103")

    def test_case_5(self):
        self.assertEqual(find_phone([], "Ann"), None)
