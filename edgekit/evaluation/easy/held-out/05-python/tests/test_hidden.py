import unittest

from gift_card import GiftCard


class Hidden(unittest.TestCase):
    def test_case_1(self):
        card = GiftCard(50)
        card.top_up(20)
        self.assertEqual(card.balance, 70)

    def test_case_2(self):
        self.assertEqual(GiftCard(50).spend(60), False)

    def test_case_3(self):
        card = GiftCard(50)
        card.spend(20)
        self.assertEqual(card.balance, 30)

    def test_case_4(self):
        card = GiftCard(10)
        self.assertEqual((card.spend(10), card.balance), (True, 0))

    def test_case_5(self):
        card = GiftCard(10)
        self.assertEqual((card.spend(7), card.spend(7), card.balance), (True, False, 3))
