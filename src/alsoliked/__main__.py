"""`python -m alsoliked`."""

from alsoliked.cli import main

if __name__ == "__main__":
    main()
