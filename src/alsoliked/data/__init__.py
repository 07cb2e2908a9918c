"""The core data types: ids, interactions, histories and the catalogue, and the ways to split them."""
