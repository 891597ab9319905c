import unittest

from gift_card import GiftCard


class GiftCardTest(unittest.TestCase):
    def test_top_up(self):
        card = GiftCard(50)
        card.top_up(20)
        self.assertEqual(card.balance, 70)

    def test_too_expensive(self):
        self.assertEqual(GiftCard(50).spend(60), False)

    def test_spend(self):
        card = GiftCard(50)
        card.spend(20)
        self.assertEqual(card.balance, 30)
