"""The checks behind `wakeline doctor`."""
