import unittest

from volume import change_volume, clamp


class VolumeTest(unittest.TestCase):
    def test_stops_at_silence(self):
        self.assertEqual(change_volume(5, -10), 0)

    def test_value_in_range_is_kept(self):
        self.assertEqual(clamp(5, 0, 10), 5)
