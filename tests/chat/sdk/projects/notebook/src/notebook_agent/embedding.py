_TOPICS = (("tea", "drink"), ("cat", "pet"))


def embed(texts):
    return [[*(float(any(word in text for word in topic)) for topic in _TOPICS), 0.1] for text in texts]
