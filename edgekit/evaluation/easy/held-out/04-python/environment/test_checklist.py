import unittest

from checklist import percent_done


class ChecklistTest(unittest.TestCase):
    def test_half_done(self):
        self.assertEqual(percent_done([{"done": True}, {"done": False}]), 50)

    def test_no_items(self):
        self.assertEqual(percent_done([]), 0)
