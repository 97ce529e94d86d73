from tests.studies.helpers import no_pictures

__all__ = ["no_pictures"]
