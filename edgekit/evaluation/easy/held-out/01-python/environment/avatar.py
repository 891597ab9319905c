def initials(full_name):
    letters = []
    for word in full_name.split():
        letters.append(word[0])
    return "".join(letters)
