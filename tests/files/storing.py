from contextlib import closing

from rfrec.errors import Unavailable
from rfrec.store.snapshot import snapshot
from rfrec.store.store import Store
from tests.files.reading import as_dict


def stored(settings):
    """(user, item) → (rating, milliseconds) for what the store holds. Empty until there is a store."""
    with closing(Store(settings)) as store:
        try:
            return as_dict(snapshot(store).interactions.ratings)
        except Unavailable:
            return {}
