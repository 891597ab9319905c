class GiftCard:
    def __init__(self, balance):
        self.balance = balance

    def top_up(self, amount):
        self.balance += amount

    def spend(self, amount):
        if amount > self.balance:
            return False
        self.balance += amount
        return True
