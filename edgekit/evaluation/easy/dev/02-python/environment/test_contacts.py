import unittest

from contacts import find_phone

PEOPLE = [{"name": "Ann", "phone": "101"}, {"name": "Bo", "phone": "102"}, {"name": "Cy", "phone": "103"}]


class ContactsTest(unittest.TestCase):
    def test_first_contact(self):
        self.assertEqual(find_phone(PEOPLE, "Ann"), "101")

    def test_second_contact(self):
        self.assertEqual(find_phone(PEOPLE, "Bo"), "102")

    def test_unknown_name(self):
        self.assertEqual(find_phone(PEOPLE, "Zed"), None)
