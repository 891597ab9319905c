class WaitingList:
    def __init__(self, readers=()):
        self.readers = list(readers)

    def join(self, reader):
        if reader not in self.readers:
            self.readers.append(reader)

    def cancel(self, reader):
        remaining = [name for name in self.readers if name == reader]
        self.readers = remaining
