import unittest

from checklist import label, percent_done


class Hidden(unittest.TestCase):
    def test_case_1(self):
        self.assertEqual(percent_done([{"done": True}, {"done": False}]), 50)

    def test_case_2(self):
        self.assertEqual(percent_done([]), 0)

    def test_case_3(self):
        self.assertEqual(label([]), "0% done")

    def test_case_4(self):
        self.assertEqual(percent_done([{"done": True}]), 100)

    def test_case_5(self):
        self.assertEqual(percent_done([{"done": True}, {"done": False}, {"done": False}]), 33)
