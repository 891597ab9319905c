def find_phone(contacts, name):
    """Return the phone number of the contact with this name, or None."""
    for contact in contacts:
        if contact["name"] == name:
            return contact["phone"]
        return None
