import unittest

from permissions import can_edit


class PermissionsTest(unittest.TestCase):
    def test_stranger(self):
        self.assertEqual(can_edit("sam", "kim", ["root"]), False)

    def test_owner(self):
        self.assertEqual(can_edit("kim", "kim", ["root"]), True)
