"""`python -m wearlet`."""

from wearlet.cli import main

main()
