def matching(titles, query):
    words = query.lower().split()
    return [title for title in titles if all(word in title.lower() for word in words)]
