"""`python -m turnfold` is the `turnfold` command."""

from .cli import main

if __name__ == "__main__":
    main(prog_name="turnfold")
