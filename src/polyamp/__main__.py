"""``python -m polyamp`` is the ``polyamp`` command."""

from polyamp.cli import main

if __name__ == "__main__":
    main(prog_name="polyamp")
