import unittest

from permissions import can_edit


class Hidden(unittest.TestCase):
    def test_case_1(self):
        self.assertEqual(can_edit("sam", "kim", ["root"]), False)

    def test_case_2(self):
        self.assertEqual(can_edit("kim", "kim", ["root"]), True)

    def test_case_3(self):
        self.assertEqual(can_edit("root", "kim", ["root"]), True)

    def test_case_4(self):
        self.assertEqual(can_edit("root", "root", ["root"]), True)

    def test_case_5(self):
        self.assertEqual(can_edit("sam", "kim", []), False)
