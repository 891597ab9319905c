import unittest

from lending.holds import WaitingList


class HoldsTest(unittest.TestCase):
    def test_join_once(self):
        queue = WaitingList(["ann"])
        queue.join("ann")
        self.assertEqual(queue.readers, ["ann"])

    def test_cancel(self):
        queue = WaitingList(["ann", "bo", "cy"])
        queue.cancel("bo")
        self.assertEqual(queue.readers, ["ann", "cy"])
