from ._library import Library

LIBRARY = Library()
