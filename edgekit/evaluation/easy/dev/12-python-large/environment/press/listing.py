def front_page(posts, limit=10):
    """The titles of the newest posts, newest first."""
    ordered = sorted(posts, key=lambda post: post["date"])
    return [post["title"] for post in ordered[:limit]]
