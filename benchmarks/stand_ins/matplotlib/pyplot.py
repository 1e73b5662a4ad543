"""The two calls that the notebooks make."""


def imshow(image, **options):
    return None


def show():
    return None
